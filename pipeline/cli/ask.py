"""`pipeline ask`. Its answers are made, and printed, by the warm process."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from pipeline.cli.errors import explained
from pipeline.cli.options import format_option, run_options
from pipeline.cli.output import print_json, print_table, printable
from pipeline.text2cypher.reply import Reply

if TYPE_CHECKING:
    from pipeline.runs.loading import Run
    from pipeline.runs.parsing import Text2Cypher
    from pipeline.tasks.answers import Answer

_MAX_SHOWN = 100


@click.command()
@run_options
@click.argument("question", required=False)
@click.option("--choice", "choices", multiple=True, metavar="TEXT", help="One for each choice.")
@click.option("--topic", "topics", multiple=True, metavar="NAME", help="An open question's topic, if known.")
@format_option("table", "json")
def ask(
    question: str | None,
    choices: tuple[str, ...],
    topics: tuple[str, ...],
    output_format: str,
    **options: Any,
) -> None:
    """Answer a question, and show why.

    Without QUESTION, answer each line of the input. Choices may follow on the line, each after a "|".
    """
    from pipeline.cli.warm import open_model

    with open_model(options) as call:
        if question is None:
            _read_questions(call, choices, topics, output_format)
        else:
            call(_answer, question, choices, topics, output_format)


def _read_questions(
    call: Callable[..., None], choices: Sequence[str], topics: Sequence[str], output_format: str
) -> None:
    """JSON output has a line for each question, so that it can be joined with the input."""
    call(_warm_up)
    lines, has_failed = click.open_file("-", encoding="utf-8-sig", errors="surrogateescape"), False
    prompt = "? " * sys.stdin.isatty()
    click.echo(prompt and f"Ask a question. Ctrl-D ends.\n{prompt}", nl=False, err=True)
    for number, line in enumerate(map(str.strip, lines), 1):
        try:
            with explained():
                if line:
                    call(_answer_line, line, choices, topics, output_format)
        except click.ClickException as error:
            has_failed = True
            click.echo(f"Error{'' if prompt else f' on line {number}'}: {error.message}", err=True)
            if output_format == "json":
                print_json({"question": line, "error": error.message}, indent=None)
        click.echo(prompt, nl=False, err=True)
    click.echo(prompt and "\n", nl=False, err=True)
    if has_failed and not prompt:
        raise SystemExit(1)


def _warm_up(run: "Run | Text2Cypher") -> None:
    run.warm_up()


def _answer_line(
    run: "Run | Text2Cypher", line: str, choices: Sequence[str], topics: Sequence[str], output_format: str
) -> None:
    question, *own = map(str.strip, line.split("|")) if run.has_choices and not choices else [line]
    if output_format == "json":
        print_json(asdict(run.ask(question, choices or own, topics=topics)), indent=None)
    else:
        _answer(run, question, choices or own, topics, output_format)
        click.echo()


def _answer(
    run: "Run | Text2Cypher", question: str, choices: Sequence[str], topics: Sequence[str], output_format: str
) -> None:
    answer = run.ask(question, choices, topics=topics)
    if output_format == "json":
        print_json(asdict(answer))
    elif isinstance(answer, Reply):
        _print_reply(answer)
    else:
        _print_answer(answer, "choice" if choices else "candidate")


def _print_answer(answer: "Answer", heading: str) -> None:
    from retrieval.properties import node_as_text

    names = [answer.answer] if isinstance(answer.answer, str) else answer.answer
    click.echo(printable(f"Answer: {'; '.join(names) or 'none'}"))
    if answer.probabilities:
        click.echo()
        rows = [(text, f"{probability:.3f}") for text, probability in answer.probabilities.items()]
        print_table((heading, "probability"), rows)
    sections = {
        "Linked": [", ".join(answer.linked)] if answer.linked else [],
        "Facts": answer.facts,
        "Reasoning": answer.reasoning,
        "Passed over": answer.passed_over,
        "Nodes": [node_as_text(node.name, node.labels, node.properties) for node in answer.described_nodes()],
        "Cypher": answer.cypher.split("\n") if answer.cypher else [],
        "Note": answer.notes,
    }
    _print_sections(sections)


def _print_reply(reply: Reply) -> None:
    if reply.declined:
        click.echo(printable(f"No answer. {reply.declined}"))
    else:
        click.echo(printable(f"Answer: {_listed(reply.answer)}"))
        click.echo(f"Confidence: {reply.confidence:.2f}")
    others = [
        f"{each.reading} ({f'{each.confidence:.2f}' if each.answer is None else _listed(each.answer)})"
        for each in reply.alternatives
    ]
    _print_sections(
        {
            "Reading": [reply.reading] if reply.reading else [],
            "Cypher": reply.cypher.split("\n") if reply.cypher else [],
            "Note": reply.notes,
            "Possible readings" if reply.declined else "Other readings": others,
        }
    )


def _listed(names: list[str]) -> str:
    more = f"; and {len(names) - _MAX_SHOWN:,} more, which --format json lists" * (len(names) > _MAX_SHOWN)
    return "; ".join(names[:_MAX_SHOWN]) + more if names else "nothing matches"


def _print_sections(sections: dict[str, list[str]]) -> None:
    for title, lines in sections.items():
        if lines:
            click.echo("\n".join([f"\n{title}:", *(f"  {printable(line)}" for line in lines)]))
