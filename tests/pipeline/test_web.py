"""The server, its page and the report, through HTTP and headless Chromium."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

from tests.helpers import serving

HOSTILE = "<img src=x onerror=alert(1)>"
ASKED = {"question": "What does the yak eat?", "choices": ["moss", HOSTILE]}
JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def url(sample_run, fill):
    fill(
        [{"name": "yak", "motto": HOSTILE}, "moss", HOSTILE, "herd"],
        [(0, "Eats", 2), (0, "MemberOf", 3), (3, "Avoids", 2)],
    )
    with serving("--run", sample_run, "--graph", "scratch") as address:
        yield address


def test_the_api_answers_and_describes_itself(url):
    assert url.startswith("http://127.0.0.1:")
    assert httpx.post(f"{url}api/ask", json=ASKED).json()["answer"] == HOSTILE
    assert set(httpx.get(f"{url}openapi.json").json()["paths"]) == {"/api/ask", "/api/run", "/api/names"}
    refused = httpx.post(f"{url}api/ask", json={"question": "Why?"})
    assert (refused.status_code, refused.json()["detail"][:21]) == (422, "This model picks amon")


@pytest.mark.parametrize(
    ("request_parts", "status"),
    [
        ({"json": ASKED, "headers": {"origin": "http://127.0.0.1:1"}}, 403),
        ({"json": ASKED, "headers": {"origin": "null"}}, 403),
        ({"json": ASKED, "headers": {"host": "rebound.example"}}, 400),
        ({"json": ASKED | {"question": "x" * 300_000}}, 413),
        ({"json": ASKED | {"question": "x" * 30_000}}, 422),
        ({"content": b'{"question": NaN}', "headers": JSON}, 422),
        ({"content": rb'{"question": ["\ud800"], "\ud800": 1}', "headers": JSON}, 422),
        ({"content": b"[" * 100_000, "headers": JSON}, 400),
        ({"content": iter([json.dumps(ASKED).encode()])}, 411),
    ],
)
def test_other_origins_and_oversized_requests_are_refused(url, request_parts, status):
    response = httpx.post(f"{url}api/ask", **request_parts)
    assert response.status_code == status
    assert "access-control-allow-origin" not in response.headers


def test_a_taken_port_is_named(url, cli, sample_run):
    assert "Cannot listen on port" in cli(
        "serve", "--run", sample_run, "--port", httpx.URL(url).port, fails=True
    )


def test_retrieved_facts_are_shown_as_text(url, page):
    answer = httpx.post(f"{url}api/ask", json=ASKED, timeout=120).json()
    page.route("**/api/ask", lambda route: route.fulfill(json=answer | {"facts": ["Yaks graze.", HOSTILE]}))
    page.goto(url)
    page.get_by_role("button", name="Try an example").click()
    expect(page.locator("#facts li")).to_have_text(["Yaks graze.", HOSTILE])


def test_sixteen_clients_get_the_answers_that_one_gets(url):
    def ask(number):
        asked = ASKED | {"question": f"What does yak {number % 4} eat?"}
        return client.post(f"{url}api/ask", json=asked).raise_for_status().json()

    with httpx.Client(timeout=120) as client, ThreadPoolExecutor(16) as pool:
        alone = [ask(number) for number in range(4)]
        assert len(set(map(json.dumps, alone))) == 4, "or a mix-up would not show"
        assert list(pool.map(ask, range(48))) == alone * 12


def test_the_page_draws_the_subgraph_and_a_hostile_name_stays_text(url, page):
    page.goto(url)
    page.get_by_label("Choices").fill("\n".join(ASKED["choices"]))
    page.get_by_label("Question").fill(ASKED["question"])
    page.get_by_role("button", name="Ask").click()
    expect(page.locator("#answer")).to_have_text(HOSTILE, timeout=60_000)
    expect(page.locator("#reasoning")).to_contain_text(f"yak -[Eats]-> {HOSTILE}")
    drawn = "document.getElementById('graph')._cyreg.cy.nodes().map(n => [n.data('label'), n.classes()[0]])"
    assert dict(page.evaluate(drawn)) == {"yak": "topic", HOSTILE: "answer", "herd": "bridge"}
    page.locator("#nodes summary").click()
    expect(page.locator("#nodes table")).to_have_text(f"motto{HOSTILE}")
    page.evaluate("document.getElementById('graph')._cyreg.cy.nodes('.topic').emit('tap') && null")
    expect(page.locator("#picked")).to_have_text(f"yakmotto{HOSTILE}")
    page.wait_for_function(
        """() => {
          const frame = document.getElementById('graph');
          return frame._cyreg.cy.nodes().renderedBoundingBox().y2 <= frame.clientHeight;
        }"""
    )
    page.get_by_text("The drawing's edges").press("Enter")
    expect(page.locator("#edges li").filter(has_text="yak -[MemberOf]-> herd")).to_be_visible()
    assert page.locator("img").count() == 0

    page.reload()
    expect(page.locator("#answer")).to_have_text(HOSTILE)
    expect(page.get_by_label("Choices")).to_have_value("\n".join(ASKED["choices"]))
    page.get_by_label("Choices").fill("only one")
    page.get_by_role("button", name="Ask").click()
    expect(page.get_by_role("alert")).to_contain_text("2 to 26 choices")
    expect(page.locator("#result")).to_be_hidden()
    assert page.evaluate(drawn) == []


def test_the_heatmap_has_a_fixed_scale_and_the_page_fits_a_phone(url, page):
    answer = httpx.post(f"{url}api/ask", json=ASKED, timeout=120).json()
    heatmap = {"rows": ["today"], "columns": [f"word{n}" for n in range(30)], "values": [[0.04, 0.03] * 15]}
    page.route("**/api/ask", lambda route: route.fulfill(json=answer | {"heatmap": heatmap}))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{url}#q=Why")
    cells = page.locator("#heatmap td")
    expect(cells).to_have_text(["4", "3"] * 15)
    assert cells.first.evaluate("cell => cell.style.getPropertyValue('--heat')") == "0.04"
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("header").bounding_box()["height"] < 110


def test_the_report_is_whole_and_a_hostile_name_stays_text(url, page, cli, sample_run, tmp_path):
    rows = [
        ASKED | {"question": f"{HOSTILE}? {ASKED['question']}", "answer": "moss"},
        ASKED | {"answer": HOSTILE},
    ]
    (tmp_path / "q.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    options = ["--dataset", tmp_path / "q.jsonl", "--graph", "scratch", "--out", tmp_path / "out"]
    cli("evaluate", "--run", sample_run, *options)
    page.goto(shutil.copy(tmp_path / "out" / "report.html", tmp_path / "alone.html").as_uri())
    text = page.locator("main").text_content()
    for part in ("test accuracy", "Slices", "Training loss", "Time by stage", "Graph coverage"):
        assert part in text
    assert f"yak -[Eats]-> {HOSTILE}" in text
    assert page.locator("article .verdict").all_text_contents() == ["right", "wrong"]
    assert (
        "accuracy is 50.0%. That is not clearly different from picking a choice at random, which scores 50.0%"
        in text
    )
    page.get_by_label("Outcome").select_option("wrong")
    expect(page.locator("#questions td").nth(1)).to_have_text("moss")
    expect(page.locator("#questions td").nth(2)).to_have_text(HOSTILE)
    assert page.locator("img").count() == 0
