"""The report's table of all questions, and what it says of a score."""

import json

import pytest
from playwright.sync_api import expect

from pipeline.report.meaning import against_control
from pipeline.report.page import render_report
from pipeline.report.statistics import summarise


def record(number, score, **fields):
    texts = {"id": f"q{number}", "question": f"Who is number {number}?", "answer": ["Ann", f"Bob {number}"]}
    return (
        texts | {"prediction": ["Ann"], "scores": {"f1": score, "exact": score // 1}, "slices": []} | fields
    )


def report_on(records):
    sections = {name: {"dev": content} for name, content in summarise(records).items()}
    given = {
        "main_metric": "f1",
        "questions": {"dev": len(records)},
        "seconds": {},
        "graph": {"fingerprint": ""},
    }
    return sections | given


def test_every_question_can_be_found(page, tmp_path):
    records = [record(number, 1.0, confidence=0.95) for number in range(300)]
    records += [
        record(300, 0.5, confidence=0.6, slices=["two hops"]),
        record(
            301, 0.0, confidence=0.97, slices=["two hops"], question="</script><img src=x onerror=alert(1)>"
        ),
        record(302, 0.0, confidence=0.0, prediction=[], declined="The graph has no Zed."),
    ]
    (path := tmp_path / "dev.jsonl").write_text("\n".join(map(json.dumps, records)))
    (tmp_path / "report.html").write_text(render_report(report_on(records), {"encoder": {}}, {"dev": path}))
    page.goto((tmp_path / "report.html").as_uri())
    rows = page.locator("#questions tr")
    expect(rows).to_have_count(100)
    page.get_by_role("button", name="Show more").click()
    expect(rows).to_have_count(303)
    page.get_by_label("Outcome").select_option("not right")
    expect(rows.locator(".verdict")).to_have_text(["partly right", "wrong", "wrong"])
    expect(rows.last).to_contain_text("Declined. The graph has no Zed.")
    page.get_by_label("Slice").select_option("two hops")
    expect(page.get_by_role("status")).to_have_text("2 of 303 questions, which score 25%.")
    page.get_by_label("Confidence from").fill("90")
    expect(rows).to_contain_text(["</script><img"])
    page.reload()
    page.get_by_label("Search").fill("BOB q277")
    expect(rows.locator("td")).to_contain_text(["number 277", "Ann; Bob 277", "Ann", "95%", "right"])
    expect(page.get_by_text("the overlap of the answers given")).to_be_visible()


@pytest.mark.parametrize(
    ("score", "relation"), [(1.0, "better than"), (0.5, "not clearly different from"), (0.0, "worse than")]
)
def test_a_score_is_set_against_the_commonest_answer(score, relation):
    records = [record(number, score) for number in range(100)]
    sentence = against_control("dev", report_on(records), records)
    assert sentence.endswith(f"That is {relation} always giving the commonest answer, which scores 50.5%.")
