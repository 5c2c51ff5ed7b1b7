"""Long answers, and the topic as an answer, on a graph of clubs and couples."""

import json
from itertools import product

import pytest

import pipeline
from retrieval.open import candidates
from tests.helpers import report_of

SYLLABLES = ("ba", "de", "fi", "go", "ku", "la", "mo", "ni", "pe", "ru")
PEOPLE = ["".join(parts).title() for parts in product(SYLLABLES, repeat=3)]
CLUBS = {f"{name}ton Club": PEOPLE[8 * n : 8 * n + 3 + n % 6] for n, name in enumerate(PEOPLE[900:920])}
GRAND = PEOPLE[400:800]
SPOUSES = dict(zip(PEOPLE[:160:2], PEOPLE[1:160:2], strict=True))


def triples():
    for club, members in (CLUBS | {"Grand Club": GRAND}).items():
        for place, member in enumerate(members):
            yield member, "member of", club
            yield member, "lives in", f"{member}ville"
            yield member, "joined", str(2020 - place)
    yield from ((one, "spouse", other) for one, other in SPOUSES.items())


def club_questions(club, members):
    yield f"Who are the members of the {club}?", club, members
    yield f"Where do members of the {club} live?", club, [f"{member}ville" for member in members]
    yield f"Who was the first member of the {club}?", club, members[-1:]


def spouse_questions(person):
    yield f"Who is the spouse of {person}?", person, [SPOUSES[person]]
    yield f"Who is the spouse of {person}'s spouse?", person, [person]
    club = next(members for members in CLUBS.values() if person in members)
    yield f"Who else is in a club with {person}?", person, [other for other in club if other != person]


@pytest.fixture(scope="module")
def options(fill, tmp_path_factory):
    names = {name: None for source, _, target in triples() for name in (source, target)}
    ids = {name: place for place, name in enumerate(names)}
    fill(list(ids), [(ids[source], relation, ids[target]) for source, relation, target in triples()])
    groups = [
        [*club_questions(club, members), *spouse_questions(members[2 * (n % 2)])]
        for n, (club, members) in enumerate(CLUBS.items())
    ]
    splits = {"train": groups[:15], "dev": groups[15:], "test": [club_questions("Grand Club", GRAND)]}
    folder = tmp_path_factory.mktemp("clubs")
    for split, found in splits.items():
        rows = (dict(zip(("question", "topic", "answers"), row, strict=True)) for own in found for row in own)
        (folder / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {"dataset": folder, "graph": "scratch", "settings": {"train.batch_size": 8}}


@pytest.fixture(scope="module")
def run(options, tmp_path_factory):
    with pipeline.load(pipeline.run(**options, out=tmp_path_factory.mktemp("run"))) as loaded:
        yield loaded


def test_an_answer_is_all_of_its_path_that_meets_the_conditions(run):
    for question, _, answers in club_questions("Grand Club", GRAND):
        answer = run.ask(question)
        assert sorted(answer.answer) == sorted(answers)
        assert (len(answer.chains), answer.notes) == (len(answers), [])
    assert set(run.report["metrics"]["test"].values()) == {1}


def test_past_the_limit_an_answer_says_how_many_were_left_out(run, monkeypatch):
    monkeypatch.setattr(candidates, "MAX_PATH_CANDIDATES", 350)
    answer = run.ask("Who are the members of the Grand Club?")
    assert len(answer.answer) == 350
    assert "50 more names were left out" in answer.notes[0]


def test_without_the_graph_a_cut_answer_is_marked(run, options, tmp_path):
    prepared = pipeline.run(**options, until="prune", out=tmp_path / "shards")
    report = report_of(pipeline.run(**options, prepared=prepared, out=tmp_path / "run"))
    assert report["coverage"]["test"]["answers_cut_short"] == 3
    assert "3 answers may be cut short" in report["warnings"][0]
    with pipeline.load(tmp_path / "run") as trained:
        assert report_of(trained.evaluate())["metrics"]["test"]["f1"] == 1


def test_the_topic_is_an_answer_where_it_is_asked_for_and_only_there(run):
    for question, _, answers in spouse_questions(PEOPLE[8 * 17 + 4]):
        assert sorted(run.ask(question).answer) == sorted(answers)
    one, other = PEOPLE[138:140]
    chains = run.ask(f"Who is the spouse of {one}'s spouse?").reasoning
    assert chains == [f'{one} -[spouse]-> {other} {{joined: "2017"}} <-[spouse]- {one}']


def test_the_models_folder_holds_no_training_question_or_answer(run):
    stored = b"".join(path.read_bytes() for path in (run.folder / "model").glob("*.json")).decode().lower()
    private = ["members of", '"members"', '"else"', *CLUBS, *PEOPLE[:100]]
    assert "member of" in stored
    assert [text for text in private if text.lower() in stored] == []
