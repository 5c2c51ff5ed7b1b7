"""Facts for a language model: from Python, from the command, and over MCP."""

import asyncio
import json
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import Client, StdioServerParameters

import pipeline
from cypher.adhoc import run_query
from pipeline.mcp_server import MAX_CHARACTERS


def texts(answerer, question, limit=30):
    return [fact.text for fact in answerer.retrieve(question, limit)]


def test_the_path_to_an_answer_comes_first_and_whole(bakery):
    first, second, *_ = bakery.retrieve("Which suppliers supply the ingredients of the Walnut Cob?", 3)
    assert (first.relation, first.nodes[0].name, first.nodes[0].labels) == (
        "CONTAINS",
        "Walnut Cob",
        ["Product"],
    )
    assert (second.relation, second.nodes[1]) == ("SUPPLIES", first.nodes[1])


def test_a_question_with_no_query_gets_what_surrounds_its_names(bakery):
    found = texts(bakery, "Write a short poem in praise of Cleo Varga")
    assert "The employee Cleo Varga works at the shop Mill Lane." in found
    assert any(text.startswith("The employee Cleo Varga has ") and "salary: 31500" in text for text in found)
    assert texts(bakery, "why is the sky blue") == texts(bakery, "Who does Zelda Quist report to?") == []


def test_a_count_is_told_since_a_few_facts_cannot_show_it(bakery):
    (told,) = texts(bakery, "How many employees work at Old Market?", 1)
    assert told == "A count of each employee that works at a shop whose name is “Old Market”: 4."


def test_every_fact_is_in_the_graph_once_and_in_order(bakery):
    with bakery.graph.connect() as connection:
        edges = set(map(tuple, run_query(connection, "MATCH (a)-[r]->(b) RETURN a.key, type(r), b.key").rows))
    draw, names, seen = random.Random(0), bakery.view.names.to_list(), 0
    words = [
        "which",
        "who",
        "most",
        "not",
        "or",
        "products",
        "shops",
        "employees",
        "price",
        "before",
        "2019",
        "bakes",
        "sells",
        "3",
        "average",
        "Bread",
    ]
    for _ in range(25):
        parts = draw.sample(words, 4) + draw.sample(names, draw.randint(0, 2))
        facts = bakery.retrieve(" ".join(draw.sample(parts, len(parts))), limit := draw.choice([1, 5, 40]))
        assert len({fact.text for fact in facts}) == len(facts) <= limit
        assert facts == sorted(facts, key=lambda fact: -fact.score)
        told = {(fact.nodes[0].key, fact.relation, fact.nodes[1].key) for fact in facts if fact.relation}
        assert told <= edges
        seen += len(told)
    assert seen > 50


def test_a_hub_in_a_database_that_we_did_not_load(foreign, cli):
    graph = foreign(
        "CREATE (port:Port {title: 'Ostra', notes: $long})-[:LIES_IN]->(:Country {title: 'Velia'}) "
        "WITH port UNWIND range(1, 20000) AS n CREATE (:Ship {title: 'Hull ' + n})-[:CALLS_AT]->(port)",
        long="word\n" * 5000,
    )
    printed = cli(
        "retrieve", "--uri", graph.uri, "Which country does Ostra lie in?", "--limit", 8
    ).splitlines()
    assert printed[0] == "The port Ostra lies in the country Velia."
    assert len(printed) == 8 and max(map(len, printed)) < 300


def test_bad_input(bakery, cli):
    assert "--graph or --uri" in cli("retrieve", "Who?", fails=True)
    with pytest.raises(pipeline.PipelineError, match="from 1 to 1,000"):
        bakery.retrieve("Who bakes Focaccia?", 0)
    with pytest.raises(pipeline.PipelineError, match="up to 80"):
        bakery.retrieve("who " * 90)


def test_the_mcp_server_with_the_sdks_client(bakery):
    async def visit():
        arguments = ["-m", "pipeline", "mcp", "--graph", "bakery"]
        async with Client(
            StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        ) as client:

            async def call(name, fails=False, **arguments):
                result = await client.call_tool(name, arguments)
                assert result.is_error == fails, result
                return result.content[0].text if fails else json.loads(result.content[0].text)

            tools = (await client.list_tools()).tools
            assert {tool.name for tool in tools} == {"schema", "ask", "retrieve", "cypher"}
            assert "(:Employee)-[:BAKES]->(:Product)" in [
                part["pattern"] for part in (await call("schema"))["schema"]
            ]
            assert (await call("ask", question="Who works at Station Kiosk?"))["answer"] == ["Leo Marsh"]
            facts = await call("retrieve", question="Who works at Station Kiosk?", limit=1)
            assert facts == {"facts": ["The employee Leo Marsh works at the shop Station Kiosk."]}
            assert await call("cypher", query="RETURN $x AS x", parameters={"x": "é"}) == {
                "rows": [{"x": "é"}]
            }

            refused = await call("cypher", True, query="MATCH (n) DETACH DELETE n")
            assert "changes the graph" in refused and "--write" not in refused
            assert "200 rows" in await call("cypher", True, query="UNWIND range(0, 200) AS n RETURN n")
            assert "no entity named" in await call("ask", True, question="Who is it?", topics=["Nobody"])
            wide = await call("cypher", query="UNWIND range(1, 200) AS n RETURN range(1, 300) AS row")
            assert len(wide["rows"]) + wide["left_out"]["rows"] == 200
            assert len(json.dumps(wide)) <= MAX_CHARACTERS

    # In a thread of its own, since Playwright may have left a loop running in this one.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, visit()).result()
