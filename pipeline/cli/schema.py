import click

from pipeline.cli.cypher import timeout_option
from pipeline.cli.options import chosen_graph, format_option, graph_option, uri_option
from pipeline.cli.output import print_json, print_table, printable


@click.command()
@graph_option
@uri_option
@format_option("table", "json", "glossary")
@timeout_option
def schema(graph: str | None, uri: str | None, output_format: str, timeout: float) -> None:
    """Show the labels, relationships and properties of a graph, or of any Neo4j database."""
    from cypher.schema import read_schema
    from cypher.schema_text import as_json, as_tables, sampling_note

    found = read_schema(chosen_graph(graph, uri), timeout)
    if output_format == "json":
        print_json(as_json(found))
        return
    if output_format == "glossary":
        from pipeline.text2cypher.glossary import draft_glossary

        click.echo(printable(draft_glossary(found), keep="\n"))
        return
    for place, table in enumerate(as_tables(found)):
        if place:
            click.echo()
        print_table(*table)
    if not found.labels:
        click.echo("The database is empty.")
    if found.sampled:
        click.echo(f"\n{sampling_note(found)}")
