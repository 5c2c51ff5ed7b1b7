"""The shipped parser, through each interface."""

import json

import pytest
from fastapi.testclient import TestClient

import pipeline
from cypher.adhoc import run_query
from cypher.connection import Connection
from pipeline.text2cypher.answerer import Answerer
from pipeline.text2cypher.glossary import read_glossary
from pipeline.text2cypher.scoring import score
from pipeline.web.app import create_app
from tests.helpers import predictions, report_of


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (
            "Which suppliers supply the ingredients of the Walnut Cob?",
            ["Fenn Mills", "Maison Brun", "Spice Quay"],
        ),
        ("who does cleo varga report to", ["Ada Moreau"]),
        ("Who reports to Bram Okafor?", ["Hugo Adeyemi", "Ines Kaplan", "Jonas Whitlock", "Leo Marsh"]),
        ("How many employees work at Old Market?", ["4"]),
        ("What is the price of the most expensive cake?", ["22.5"]),
        ("Which products do not contain Wheat Flour?", ["Chocolate Torte", "Dark Rye", "Macaron Box"]),
        ("Which shop has the most employees?", ["Mill Lane"]),
        ("Who was hired after 2021?", ["Kira Banerjee", "Leo Marsh"]),
        ("Does Station Kiosk sell Focaccia?", ["no"]),
        ("Which is cheaper, Croissant or Cinamon Bun?", ["Croissant"]),
        # These are answers, and no query that has rows is put in their place.
        ("Which products does Ada Moreau bake?", []),
        ("How many products cost more than 100?", ["0"]),
    ],
)
def test_answers_and_the_cypher_that_gives_them(bakery, question, answer):
    reply = bakery.ask(question)
    assert (reply.answer, reply.declined) == (answer, None)
    assert reply.reading and 0.1 <= reply.confidence <= 1
    with bakery.graph.connect() as connection:
        assert [str(row[0]) for row in run_query(connection, reply.cypher).rows] == answer


@pytest.mark.parametrize(
    ("question", "blamed"),
    [
        ("Who does Zelda Quist report to?", "no entity or value “Zelda Quist”"),
        ("What is the blood type of Cleo Varga?", "blood"),
        ("Which employees are married to Leo Marsh?", "married"),
        ("Who bakes the Purple Haze Special?", "no entity or value “Purple Haze Special”"),
        ("What is the price of the Heron Bread?", "no entity or value “Heron Bread”"),
        ("?!", "needs a word"),
        ("who " * 90, "up to 80"),
        ("x" * 5000, "1,000 characters"),
    ],
)
def test_it_declines_and_says_why(bakery, question, blamed):
    reply = bakery.ask(question)
    assert blamed in reply.declined
    assert (reply.answer, reply.cypher, reply.confidence) == ([], None, 0)


@pytest.mark.parametrize("request_", ["Would you list", "Could you please name"])
def test_a_polite_request_is_not_answered_with_yes(bakery, request_):
    assert bakery.ask(f"{request_} the employees at Station Kiosk?").answer in ([], ["Leo Marsh"])


def test_a_doubtful_direction_is_never_guessed(bakery):
    reply = bakery.ask("Who is the boss of Bram Okafor?")
    shown = [each.answer for each in reply.alternatives] if reply.declined else [reply.answer]
    assert ["Ada Moreau"] in shown


def test_the_command_and_the_server(cli, bakery):
    question = "Who works at Station Kiosk?"
    asked = json.loads(cli("ask", "--graph", "bakery", question, "--format", "json"))
    assert (asked["answer"], asked["keys"], asked["declined"]) == (["Leo Marsh"], ["e12"], None)
    with pipeline.load(graph="bakery") as model:
        client = TestClient(create_app(model), base_url="http://localhost")
        assert client.post("/api/ask", json={"question": question}).json() == asked
        assert client.get("/api/run").json()["model"] == "text2cypher"
    assert "--run" in cli("ask", question, fails=True)
    assert "no graph named" in cli("ask", "--graph", "nowhere", question, fails=True)


CLUB = """
CREATE (a:Member {fullName: 'Ann Hill', memberId: 7}), (b:Member {fullName: 'Ann Hill', memberId: 8}),
  (c:Member {fullName: "Bo O'Dea", memberId: 9}),
  (tern:`Sail Boat` {name: 'Tern'}), (gull:`Sail Boat` {name: 'Gull'}),
  (a)-[:OWNS]->(tern), (b)-[:OWNS]->(gull), (c)-[:OWNS]->(gull), (c)-[:XR7]->(tern)
"""


def test_a_database_that_we_did_not_load(foreign, cli, tmp_path):
    graph = foreign(CLUB)
    with pipeline.open_graph(uri=graph.uri) as opened:
        before = graph.last_edit()
        reply = opened.ask("Which sail boats does Bo O'Dea own?")
        assert reply.answer == ["Gull"] and "Entity" not in reply.cypher
        both = opened.ask("Which sail boats does Ann Hill own?")
        assert "fits 2 nodes" in both.notes[0]
        assert [each.answer for each in both.alternatives[:2]] in ([["Tern"], ["Gull"]], [["Gull"], ["Tern"]])
        assert graph.last_edit() == before

        assert opened.ask("Who owns Puffin?").declined
        added = "MATCH (m {memberId: 9}) CREATE (m)-[:OWNS]->(:`Sail Boat` {name: 'Puffin'})"
        with Connection(graph.address) as connection:
            run_query(connection, added, write=True)
        reply = opened.ask("Who owns Puffin?")
        assert (reply.answer, reply.keys) == (["Bo O'Dea"], ["9"])

    glossary = tmp_path / "glossary.toml"
    glossary.write_text(
        cli("schema", "--uri", graph.uri, "--format", "glossary").replace('"xr 7"', '"repaired"')
    )
    assert "Answer: Bo O'Dea" in cli("ask", "--uri", graph.uri, "--glossary", glossary, "Who repaired Tern?")


def test_a_graph_of_triples(foreign):
    names = ["Dune", "Emma", "Persuasion", "Herbert", "Austen", "1965", "1815", "1817"]
    edges = [
        (0, "written_by", 3),
        (1, "written_by", 4),
        (2, "written_by", 4),
        (0, "year", 5),
        (1, "year", 6),
        (2, "year", 7),
    ]
    cypher = (
        "UNWIND $edges AS edge MERGE (a:Node {name: $names[edge[0]]}) MERGE (b:Node {name: $names[edge[2]]}) "
        "CREATE (a)-[:$(edge[1])]->(b)"
    )
    with Answerer(foreign(cypher, names=names, edges=list(map(list, edges)))) as answerer:
        assert answerer.ask("who wrote Emma").answer == ["Austen"]
        assert answerer.ask("What did Austen write after 1816?").answer == ["Persuasion"]


def test_a_whole_name_is_preferred_to_a_part_of_others(foreign):
    cypher = (
        "UNWIND $books AS book MERGE (a:Node {name: book[0]}) MERGE (b:Node {name: book[1]}) "
        "MERGE (c:Node {name: book[2]}) CREATE (b)<-[:written_by]-(a)-[:published_by]->(c)"
    )
    books = [["Hardy", "Ann Cole", "Vane"], ["Tess", "Tom Hardy", "Osgood"], ["Elms", "Ann Cole", "Heron"]]
    with Answerer(foreign(cypher, books=books)) as answerer:
        assert answerer.ask("who published the books by the writer of Hardy").answer == ["Heron"]
        assert answerer.ask("Which books have Elm in their name?").answer == ["Elms"]


def test_two_hundred_labels_and_a_hub(foreign):
    graph = foreign(
        "CREATE (hub:Depot {name: 'Central'}) WITH hub UNWIND range(1, 200) AS kind "
        "UNWIND range(1, 100) AS number "
        "CREATE (:$('Part' + kind) {name: 'P' + kind + 'x' + number, weight: number})-[:STORED_IN]->(hub)"
    )
    with Answerer(graph) as answerer:
        assert answerer.ask("Which depot is P17x3 stored in?").answer == ["Central"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[labls]\nA = 'b'", "Did you mean labels"),
        ("[labels]\nA = 3", "must be text"),
        ("[labels\n", "line 1"),
    ],
)
def test_a_bad_glossary(tmp_path, text, cause):
    (path := tmp_path / "glossary.toml").write_text(text)
    with pytest.raises(pipeline.InputError, match=cause):
        read_glossary(path)


def test_a_glossary_as_people_save_it(tmp_path):
    (path := tmp_path / "glossary.toml").write_bytes(
        b'\xef\xbb\xbf[Properties]\r\nShop.seats = ["chairs", "places"]\r\nitem.no = "number"\r\n'
    )
    assert read_glossary(path)["properties"] == {"Shop.seats": "chairs, places", "item.no": "number"}


def test_scores():
    assert (
        score(["3.33"], ["3.33333"], [])["exact"]
        == score(["p1"], ["Ann"], ["p1"])["exact"]
        == score([], [], [])["exact"]
        == 1
    )
    assert score(["3"], ["3.33333"], [])["exact"] == score([], [], [], is_declined=True)["exact"] == 0


STAFF = {"Mill Lane": 5, "Harbour Steps": 2, "Old Market": 4, "Station Kiosk": 1}


def test_evaluating_needs_no_run(cli, bakery, tmp_path):
    questions = tmp_path / "questions.csv"
    questions.write_text(
        "question,answer\nHow many employees work at Mill Lane?,5\nWho works at Nowhere Street?,Ann\n"
    )
    cli("evaluate", "--graph", "bakery", "--dataset", questions, "--out", tmp_path / "out")
    right, declined = predictions(tmp_path / "out")
    assert (right["prediction"], right["scores"]["exact"]) == (["5"], 1)
    assert declined["declined"] and declined["cypher"] is None
    assert report_of(tmp_path / "out")["metrics"]["test"]["exact"] == 0.5


def test_a_run_learns_words_from_cypher_and_from_answers(cli, bakery, tmp_path):
    cypher = "MATCH (e:Employee)-[:WORKS_AT]->(:Shop {{name: '{}'}}) RETURN count(e)".format
    rows = [{"question": f"zorbs at {shop}", "cypher": cypher(shop)} for shop in list(STAFF)[:2]]
    rows.append({"question": "How many employees work at Old Market?", "answers": ["4"]})
    dev = [{"question": "zorbs at Old Market", "cypher": cypher("Old Market")}]
    (folder := tmp_path / "set").mkdir()
    for split, lines in (("train", rows), ("dev", dev)):
        (folder / f"{split}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert bakery.ask("zorbs at Station Kiosk").answer != ["1"]

    options = ["--dataset", folder, "--graph", "bakery", "--out", tmp_path / "run"]
    assert "Only text2cypher learns from Cypher" in cli("run", *options, "--model", "ranker", fails=True)
    assert "has no effect" in cli(
        "run", *options, "--model", "text2cypher", "--set", "ranker.width=8", fails=True
    )
    cli("run", *options, "--model", "text2cypher", "--set", "train.epochs=20")
    assert report_of(tmp_path / "run")["metrics"]["dev"]["exact"] == 1
    with pipeline.load(tmp_path / "run") as run:
        assert run.ask("zorbs at Station Kiosk").answer == ["1"]
        assert report_of(run.evaluate())["metrics"] == report_of(tmp_path / "run")["metrics"]


def test_a_slip_in_an_ordinary_word_is_mended_and_said(bakery):
    reply = bakery.ask("Wich employee has the higest salery?")
    assert reply.answer == bakery.ask("Which employee has the highest salary?").answer != []
    assert "“salery” was read as “salary”." in reply.notes
    assert bakery.view.link("who reports to Sallary").question == "who reports to Sallary"


def test_a_topic_replaces_the_name_and_no_other_words(bakery):
    reply = bakery.ask("Who works at Station Kiosk?", topics=["Old Market"])
    assert (reply.linked, len(reply.answer)) == (["Old Market"], 4)
