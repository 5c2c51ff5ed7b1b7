import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ingest.errors import InputError
from pipeline.datasets import load_dataset, medqa
from pipeline.datasets.parsing import read_questions
from pipeline.errors import PipelineError


def write(path, content):
    lines = content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content)
    path.write_bytes(lines.encode())
    return path


def essence(questions):
    return [(q.text, q.choices, q.choices[q.labels.index(q.answers[0])]) for q in questions]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("text.jsonl", [{"question": "Why?", "choices": ["007", "NA"], "answer": "NA"}]),
        ("label.jsonl", [{"Question": " Why? ", "choices": ["007", "NA"], "answer": "b"}]),
        ("counted.jsonl", [{"question": "Why?", "choices": ["007", "NA"], "answer": 2}]),
        ("medqa.jsonl", [{"question": "Why?", "options": {"x": "007", "y": "NA"}, "answer_idx": "y"}]),
        (
            "hub.jsonl",
            [{"question": "Why?", "choices": {"label": [1, 2], "text": ["007", "NA"]}, "answerKey": "2"}],
        ),
        ("bom.jsonl", '\ufeff\r\n{"question": "Why?", "choices": ["007", "NA"], "answer": "NA"}\r\n\r\n'),
        ("bars.csv", "question,choices,answer\nWhy?,007 | NA,NA\n"),
        ("json.csv", 'question,choices,answer\nWhy?,"[""007"", ""NA""]",B\n'),
        ("columns.csv", "\ufeffMy quiz\r\n\r\nQuestion;A;B;C;Answer\r\nWhy?;007;NA;;B\r\n;;;;\r\n"),
        ("reordered.csv", "answer,B,A,question\n2,NA,007,Why?\n"),
        ("numbered.tsv", "question\tChoice 1\tChoice 2\tanswer\nWhy?\t007\tNA\t2\n"),
    ],
)
def test_every_way_of_writing_a_question_gives_the_same_one(tmp_path, name, content):
    assert essence(read_questions(write(tmp_path / name, content))) == [("Why?", ("007", "NA"), "NA")]


text = (
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1)
    .map(str.strip)
    .filter(bool)
)


@given(st.lists(st.tuples(text, st.lists(text, min_size=2, max_size=5, unique=True)), min_size=1, max_size=4))
def test_any_text_survives_jsonl_and_csv(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("questions")
    write(
        folder / "q.jsonl",
        [{"question": q, "choices": choices, "answer": choices[-1]} for q, choices in rows],
    )
    with (folder / "q.csv").open("w", encoding="utf-8", newline="") as file:
        table = [(question, json.dumps(choices), choices[-1]) for question, choices in rows]
        csv.writer(file).writerows([("question", "choices", "answer"), *table])
    expected = [(question, tuple(choices), choices[-1]) for question, choices in rows]
    assert (
        essence(read_questions(folder / "q.jsonl")) == essence(read_questions(folder / "q.csv")) == expected
    )


def test_a_file_is_read_one_way_where_texts_look_like_labels(tmp_path):
    rows = [{"question": "Blood group?", "choices": ["O", "A", "B"], "answer": answer} for answer in "AO"]
    assert [q.answers for q in read_questions(write(tmp_path / "q.jsonl", rows))] == [("B",), ("A",)]


GOOD = {"id": "1", "question": "Why?", "choices": ["so", "no", "eh"], "answer": "so"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"id": "1"}, "the id '1' is on line 1 too"),
        ({"answer": "maybe"}, "the answer 'maybe' is not among the choices"),
        ({"answer": "B"}, "the answer 'B' is not written like"),
        ({"answer": None}, "this question has no answer"),
        ({"answer": ["so", "no"]}, "a question with choices has exactly one answer"),
        ({"choices": None}, "this question has no choices"),
        ({"choices": ["so"]}, "a question needs 2 to 26 choices"),
        ({"choices": ["so", None]}, "the choice must be text"),
        ({"choices": "so, no"}, "the choices must be a list"),
        ({"question": " "}, "the question is empty"),
        ({"question": "x" * 20_001}, "a question with its choices may have up to 20,000"),
    ],
)
def test_a_bad_question_is_named_by_file_line_and_cause(tmp_path, change, cause):
    with pytest.raises(InputError, match=f"q.jsonl, line 2: {cause}"):
        read_questions(write(tmp_path / "q.jsonl", [GOOD, GOOD | {"id": "2"} | change]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([GOOD | {"answer": 1}], "from 0 or from 1"),
        ('\n{"a": ', "line 2: this is not a JSON"),
        ("", "no questions"),
        (json.dumps([GOOD], indent=2), "line 1: this is a JSON list"),
    ],
)
def test_an_ambiguous_or_broken_file_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_questions(write(tmp_path / "q.jsonl", content))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("q.csv", "question,chioces,answer\nWhy?,so|no,so\n", "no field 'chioces'. Did you mean choices"),
        ("q.csv", "question,choices,anwser\nWhy?,so|no,so\n", "no field 'anwser'. Did you mean answer"),
        ("q.csv", "qestion,choices,answer\nWhy?,so|no,so\n", "Is 'qestion' meant to be 'question'"),
        ("q.jsonl", [{"question": "Who?", "answers": ["Al"], "topik": "Bo"}], "Did you mean topic"),
        ("q.csv", "question,A,B,C,D,answer\nWhy?,so,,no,eh,3\n", "the answer '3' is not among"),
    ],
)
def test_a_slip_is_named_and_not_read_as_something_else(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_questions(write(tmp_path / name, content))


def test_only_an_open_question_has_topics(tmp_path):
    assert read_questions(write(tmp_path / "q.jsonl", [GOOD | {"topic": "biology"}]))[0].topics == ()
    assert read_questions(write(tmp_path / "q.jsonl", [{"question": "Who?", "topics": ["Al"]}]))[
        0
    ].topics == ("Al",)


@given(st.lists(st.tuples(text, st.lists(text, max_size=3), text), min_size=1, max_size=4))
def test_any_open_question_survives_jsonl_and_csv(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("questions")
    fields = ("question", "answers", "topic")
    write(folder / "q.jsonl", [dict(zip(fields, row, strict=True)) for row in rows])
    with (folder / "q.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([fields, *((q, json.dumps(answers), topic) for q, answers, topic in rows)])
    for name in ("q.jsonl", "q.csv"):
        assert [(q.text, list(q.answers), *q.topics) for q in read_questions(folder / name)] == rows


scalars = st.none() | st.booleans() | st.integers(0, 3) | st.sampled_from(["", "A", "so", "no"])
keys = st.sampled_from(["id", "question", "stem", "choices", "label", "text", "answer", "answers", "topic"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=6
)


@settings(max_examples=150)
@given(st.dictionaries(keys, values, max_size=2))
def test_any_record_is_read_whole_or_refused(tmp_path_factory, change):
    try:
        (question,) = read_questions(write(tmp_path_factory.getbasetemp() / "q.jsonl", [GOOD | change]))
    except InputError as error:
        assert "q.jsonl" in str(error)
    else:
        assert question.text and len(question.choices) == len(question.labels)
        assert not question.choices or question.answers is None or question.answers[0] in question.labels


def test_dev_is_cut_from_train_and_repeats_are_counted(tmp_path):
    rows = [GOOD | {"id": str(number), "question": f"Why {number}?"} for number in range(30)]
    write(tmp_path / "Train.jsonl", rows)
    write(tmp_path / "test.jsonl", [rows[0] | {"question": "WHY  0?"}, rows[1] | {"question": "New?"}])
    questions = load_dataset(tmp_path)
    assert [q.id for q in questions.splits["dev"]] == ["3", "15", "25"]
    assert len(questions.splits["train"]) == 27
    assert questions.repeated_from_train() == {"dev": 0, "test": 1}


def test_a_misspelt_set_names_the_nearest():
    with pytest.raises(PipelineError, match="Did you mean obqa"):
        load_dataset("obqq")


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("obqa", [4957, 500, 500]), ("csqa", [8500, 1221, 1241]), ("medqa", [777, 1272, 1273])],
)
def test_the_published_splits(real_data, name, sizes):
    splits = load_dataset(name).splits
    assert [len(splits[split]) for split in ("train", "dev", "test")] == sizes
    assert all(q.answers[0] in q.labels and not q.topics for questions in splits.values() for q in questions)


def test_medqa_cuts_dev_from_train_where_its_file_is_absent(monkeypatch, tmp_path):
    (tmp_path / "medqa").mkdir()
    for published in (medqa.TRAIN, medqa.TEST):
        write(tmp_path / "medqa" / published.name, [GOOD | {"id": str(number)} for number in range(20)])
    monkeypatch.setenv("PIPELINE_DATA", str(tmp_path))
    assert {split: len(q) for split, q in medqa.load().splits.items()} == {"train": 18, "dev": 2, "test": 20}
