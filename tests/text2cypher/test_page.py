"""The page for `text2cypher`, in headless Chromium, and what is learnt from its marks."""

import json

import httpx
import polars as pl
import pytest
from playwright.sync_api import expect

from pipeline.datasets.parsing import read_questions
from pipeline.errors import PipelineError
from pipeline.text2cypher.scoring import with_answers
from pipeline.text2cypher.supervision import from_query
from pipeline.web.marks import save_mark
from retrieval.names.completion import complete
from tests.helpers import serving


def ask(page, question):
    page.get_by_label("Question").fill(question)
    page.get_by_label("Question").press("Enter")


def test_a_visit_from_the_first_question_until_the_server_stops(bakery, page, tmp_path):
    answer = page.locator("#answer")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    with serving("--graph", "bakery", "--marks", tmp_path / "marks") as url:
        page.goto(url)
        expect(page.locator("#parts")).to_contain_text("(:Employee)-[:WORKS_AT]->(:Shop)", timeout=60_000)
        suggested = page.locator("#suggestions a").all_text_contents()
        assert len(suggested) >= 5 and all(bakery.ask(question).answer for question in suggested)

        ask(page, "Who works at Station Kiosk?")
        expect(answer).to_have_text("Leo Marsh")
        page.get_by_role("button", name="Copy").click()
        assert (
            page.evaluate("navigator.clipboard.readText()")
            == bakery.ask("Who works at Station Kiosk?").cypher
        )
        ask(page, "What is the blood type of Cleo Varga?")
        expect(answer).to_contain_text("No answer")
        expect(page.locator("#cypher")).to_be_hidden()
        page.go_back()
        page.reload()
        expect(answer).to_have_text("Leo Marsh")
        expect(page.locator("#history a")).to_have_count(2)

        page.get_by_role("button", name="Correct Station Kiosk").click()
        page.keyboard.type("mark")
        expect(page.locator("#names option")).to_have_text(["Old Market"])
        page.get_by_label("Topic").fill("Old Market")
        page.keyboard.press("Enter")
        expect(page.locator("#reading")).to_contain_text("Old Market")
        assert "Kiosk" not in page.locator("#reading").text_content()

        ask(page, "List all products")
        expect(page.locator("#rows tr").first).to_contain_text("Almond Croissant")
        expect(page.get_by_label("Topic")).to_have_value("")
        page.get_by_role("button", name="This is right").click()
        expect(page.locator("#marked")).to_contain_text("now has 1")

        unclear, other = next(
            (reply.question, reply.alternatives[-1])
            for reply in map(bakery.ask, ("Cleo Varga products", "Bram Okafor employees", "Mill Lane"))
            if reply.alternatives
        )
        ask(page, unclear)
        page.locator("#alternatives a").last.click()
        expect(page.locator("#cypher")).to_have_text(other.cypher)
        page.get_by_role("button", name="This is right").click()
        expect(page.locator("#marked")).to_contain_text("now has 2")
        for path in ("ask", "marks"):
            asked = {"question": unclear, "cypher": "MATCH (n) RETURN n.name AS answer"}
            assert httpx.post(f"{url}api/{path}", json=asked).status_code == 422

    ask(page, "Who works at Mill Lane?")
    expect(page.get_by_role("alert")).to_contain_text("Start `pipeline serve` again")
    expect(page.locator("#result")).to_be_hidden()

    listed, chosen = with_answers(bakery.view, read_questions(tmp_path / "marks" / "train.jsonl"))
    assert list(listed.answers) == bakery.ask("List all products").keys
    assert bakery.view.cypher(from_query(bakery, chosen).query) == other.cypher


def test_a_mark_replaces_only_that_of_its_own_question(tmp_path):
    path = tmp_path / "train.jsonl"
    path.write_bytes(b'\xef\xbb\xbf{"question": "Mine", "answers": ["1"]}\r\n\r\n')
    counts = [
        save_mark(path, "Who?", topics, cypher) for topics, cypher in (([], "A"), (["X"], "B"), ([], "C"))
    ]
    assert counts == [2, 3, 3]
    assert [json.loads(line).get("cypher") for line in path.read_bytes().splitlines()] == [None, "B", "C"]
    path.write_text("question,answer\n")
    with pytest.raises(PipelineError, match=r"train\.jsonl, line 1"):
        save_mark(path, "Who?", [], "A")
    assert path.read_text() == "question,answer\n"


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("hill", ["Hillary", "Ann Hill"]),
        ("ICE C", ["ice_cream"]),
        ("c++ (", ["C++ (language)"]),
        (".*", []),
        (" ", []),
    ],
)
def test_names_are_completed(text, found):
    names = pl.Series(["Ann Hill", "Churchill", "Hillary", "Hillary", "ice_cream", "C++ (language)"])
    assert complete(names, text) == found
