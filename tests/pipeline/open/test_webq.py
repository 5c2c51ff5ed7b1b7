import gzip
import json
import zipfile

from pipeline.datasets import load_dataset
from pipeline.datasets.questions import Question
from pipeline.datasets.splits import Splits
from pipeline.runs.plan import plan


def test_the_published_files_are_joined(tmp_path, monkeypatch):
    (folder := tmp_path / "webq").mkdir()
    value = r'(list (description Poet) (description "Say \"Hi\" (Live)") (description ""Hope" is"))'
    questions = [
        {"url": "http://x/view/en/ada_lane", "utterance": f"q{n}", "targetValue": value} for n in range(2)
    ]
    parses = [{"QuestionId": "WebQTest-1", "Parses": [{"TopicEntityName": None}, {"TopicEntityName": "Ben"}]}]
    with zipfile.ZipFile(folder / "WebQSP.zip", "w") as archive:
        for split in ("train", "test"):
            (folder / f"webquestions.examples.{split}.json").write_text(json.dumps(questions))
            for part in (split, f"{split}.partial"):
                content = {"Questions": parses if part == "test.partial" else []}
                archive.writestr(f"WebQSP/data/WebQSP.{part}.json", json.dumps(content))
    monkeypatch.setenv("PIPELINE_DATA", str(tmp_path))
    test = load_dataset("webq").splits["test"]
    assert [question.topics for question in test] == [("ada lane",), ("Ben", "ada lane")]
    assert test[0].answers == ("Poet", 'Say "Hi" (Live)', '"Hope" is')


def test_the_real_join_agrees_with_an_independent_one(real_data):
    splits = load_dataset("webq").splits
    assert {split: len(questions) for split, questions in splits.items()} == {
        "train": 3023,
        "dev": 755,
        "test": 2032,
    }
    with gzip.open(real_data / "webq" / "questions.jsonl.gz") as lines:
        reference = {record["id"]: record for record in map(json.loads, lines)}
    for question in (question for questions in splits.values() for question in questions):
        record = reference[question.id]
        assert question.text == record["question"]
        # The other join garbles the end of a few names that have quotes in them.
        for name, other in zip(question.answers, record["answers"], strict=True):
            assert name == other or ('"' in name and other.strip('"') in name)
        assert question.topics[-1] == record["freebase_key"].replace("_", " ")
        assert record["topic_source"] != "webqsp" or question.topics[0] == record["topic_name"]


def test_webqsp_scores_the_reading_that_fits_best(tmp_path, monkeypatch):
    def parse(topic, *names):
        answers = [{"EntityName": name if name.istitle() else None, "AnswerArgument": name} for name in names]
        return {"TopicEntityName": topic, "Answers": answers}

    parses = [parse(None), parse("Ada", "Ely", "Rye"), parse("Ben", "1902")]
    records = [{"QuestionId": str(n), "RawQuestion": f"q{n}", "Parses": parses} for n in range(2)]
    (tmp_path / "webq").mkdir()
    for split in ("train", "test"):
        (tmp_path / "webq" / f"WebQSP.{split}.json").write_text(json.dumps({"Questions": records}))
    monkeypatch.setenv("PIPELINE_DATA", str(tmp_path))
    job = plan("webqsp", "quick", None, None)
    question = job.questions.splits["test"][0]
    assert (question.topics, question.answers) == (("Ada", "Ben"), ("Ely", "Rye"))
    scores = [job.task.score(question, {"prediction": each})["f1"] for each in (["1902"], ["ely"], ["x"], [])]
    assert scores == [1, 2 / 3, 0, 1]
    assert question.without_answers().answer_lists == ((),)
    splits = Splits.of(job.questions)
    assert Splits.from_json(splits.to_json(), Question) == splits


def test_webqsp_is_whole(real_data):
    sizes = {split: len(questions) for split, questions in load_dataset("webqsp").splits.items()}
    assert sizes == {"train": 2789, "dev": 309, "test": 1639}
