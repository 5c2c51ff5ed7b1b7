"""Open questions from a folder to a report, on the dated sample's graph."""

import csv
import json
import re

import pytest

import pipeline
from pipeline.datasets import load_dataset
from pipeline.datasets.questions import Question
from pipeline.graphs import find_graph
from pipeline.graphs.session import GraphSession
from pipeline.recipes import resolve
from pipeline.runs.migrations import upgrade_model
from pipeline.runs.report import Report
from pipeline.storage.published import DATED_FOLDER
from pipeline.storage.shards import collect_tables
from pipeline.tasks.open.precedents import Precedent, Precedents
from pipeline.tasks.open.tables import Pruned
from tests.helpers import new_task, pruned, report_of


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_set(folder, **splits):
    folder.mkdir()
    for split, records in splits.items():
        (folder / f"{split}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return folder


def few(split, count=24):
    return read_lines(DATED_FOLDER / f"{split}.jsonl")[:count]


def ask(run, text):
    with pipeline.load(run) as model:
        return model.ask(text)


@pytest.fixture(scope="module")
def dated_run(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "dated"
    cli("run", "--dataset", "dated", "--out", folder)
    return folder


@pytest.fixture
def run_on(cli, tiny, tmp_path):
    def run(name, *options, fails=False, encoder=tiny, **splits):
        folder, out = write_set(tmp_path / name, **splits), tmp_path / f"{name}-run"
        output = cli(
            "run", "--dataset", folder, "--graph", "dated", "--out", out, *encoder, *options, fails=fails
        )
        return output if fails else out

    return run


def test_the_ranker_uses_dates_on_wording_that_training_did_not_see(dated_run):
    # Each ship has three to five owners and duties, so a model that ignores the dates scores about 0.5.
    scores = report_of(dated_run)["metrics"]["test"]
    assert min(scores["f1"], scores["linked_f1"], scores["hits_at_1"]) > 0.9
    records = read_lines(dated_run / "predictions.test.jsonl")
    unlisted = [
        record["scores"]["f1"]
        for record in records
        if re.search("these days|very beginning|end up|preceded|succeeded", record["question"])
    ]
    assert len(unlisted) == 40
    assert sum(unlisted) / 40 > 0.85


def test_a_slip_is_read_aloud_and_a_name_that_the_graph_lacks_gets_no_answer(dated_run):
    with pipeline.load(dated_run) as run:
        right, slip, lacking = (
            run.ask(f"Who owns the {ship} today?") for ship in ("Amber Heron", "Amber Herron", "Purple Heron")
        )
        given = run.ask("Who owns it today?", topics=["Purple Heron"])
    assert (len(right.answer), right.linked, right.notes) == (1, ["Amber Heron"], [])
    assert (slip.answer, slip.probabilities) == (right.answer, right.probabilities)
    assert slip.notes == ['"Amber Herron" was read as Amber Heron.']
    for answer in (lacking, given):
        assert (answer.answer, answer.probabilities, answer.linked) == ([], {}, [])
        (note,) = answer.notes
        assert re.match(r'The graph has no entity named "Purple Heron".* Nearest names: \w+ Heron;', note)


def test_a_second_name_is_read_past_a_slip_and_said_to_be_missing(dated_run):
    record = next(record for record in few("dev") if " after " in record["question"])
    ship, owner = record["topic"], record["question"].partition(" after ")[2].rstrip("?")
    typed = owner[:2] + owner[3:]
    with pipeline.load(dated_run) as run:
        slip = run.ask(f"Who owned the {ship} after {typed}?")
        owners = run.ask(f"Who has owned the {ship}?").answer
        stranger = next(
            name
            for other in few("train")
            for name in other["answers"]
            if "Shipping" in name and name not in owners
        )
        missing = run.ask(f"Who owned the {ship} after {stranger}?")
    assert (slip.answer, slip.notes) == (record["answers"], [f'"{typed}" was read as {owner}.'])
    assert missing.notes == [
        f"No fact about {ship} has {stranger}, so the answer does not take it into account."
    ]


def test_a_bare_question_gets_the_evaluated_answer_and_real_edges_to_it(dated_run):
    record = read_lines(dated_run / "predictions.test.jsonl")[6]
    answer = ask(dated_run, record["question"])
    assert answer.answer == record["linked"]["prediction"]
    # In evaluation it shared a batch with longer questions.
    assert answer.probabilities == pytest.approx(record["probabilities"], rel=0.01)
    names = {node.id: node.name for node in answer.nodes}
    with (DATED_FOLDER / "graph.csv").open() as file:
        triples = set(map(tuple, csv.reader(file)))
    assert {(names[edge.source], edge.relation, names[edge.target]) for edge in answer.edges} <= triples
    ends = [(names[chain[0].source], names[chain[-1].target]) for chain in answer.chains]
    assert ends
    assert ends == [(record["topic"], name) for name in answer.answer]

    answer = ask(dated_run, "Why?")
    assert (answer.answer, answer.linked) == ([], [])


def test_the_dates_that_decided_are_shown_beside_those_passed_over(dated_run, cli):
    with (DATED_FOLDER / "graph.csv").open() as file:
        edges = list(csv.reader(file))
    own = {target for source, relation, target in edges if (source, relation) == ("Amber Heron", "ownership")}
    periods = {
        name: {relation: target for source, relation, target in edges if source == name} for name in own
    }
    printed = cli("ask", "--run", dated_run, "Who owns the Amber Heron today?")
    reasoning, passed_over = printed.split("Reasoning:")[1].split("Passed over:")
    for name, period in periods.items():
        dates = ", ".join(f'{key}: "{period[key]}"' for key in ("from", "to") if key in period)
        assert f"{name} {{{dates}}} -[owner]-> {period['owner']}" in (
            passed_over if "to" in period else reasoning
        )
    with pipeline.load(dated_run) as model:
        assert model.complete("amber h") == ["Amber Heron"]


def test_tanet_learns_from_glove_and_shows_its_temporal_attention(run_on, tmp_path):
    (glove := tmp_path / "glove.txt").write_text("owner 1 0 0 1\nduty 0 1 0 1\nbuilt 0 0 1 1\n")
    options = ["--model", "tanet", "--set", f"tanet.glove={glove}", "--set", "train.epochs=3"]
    run = run_on("tanet", *options, encoder=(), train=few("train", 96), dev=few("dev"))
    epochs = report_of(run)["epochs"]
    assert epochs[-1]["loss"] < epochs[0]["loss"]
    heatmap = ask(run, few("dev")[0]["question"]).heatmap
    assert few("dev")[0]["topic"] in heatmap.rows
    assert "current" in heatmap.columns
    assert [sum(row) for row in heatmap.values] == pytest.approx([1] * len(heatmap.rows))


@pytest.mark.parametrize("model", ["ranker", "bamnet"])
def test_the_test_answers_change_no_prediction_and_a_missing_topic_scores_nothing(run_on, model):
    test = few("test", 4)
    test[0] = test[0] | {"topic": "The Flying Dutchman"}
    test[1] = {name: value for name, value in test[1].items() if name != "topic"}
    splits = {"train": few("train"), "dev": few("dev")}
    run = run_on("true", "--model", model, **splits, test=test)
    other = run_on(
        "false", "--model", model, **splits, test=[record | {"answers": ["tug"]} for record in test]
    )
    records, others = (read_lines(folder / "predictions.test.jsonl") for folder in (run, other))
    assert [record["probabilities"] for record in records] == [record["probabilities"] for record in others]
    assert (records[0]["prediction"], records[0]["scores"]["f1"]) == ([], 0)
    assert records[0]["linked"]["topic"] == records[1]["topic"] == few("test")[0]["topic"]
    coverage = report_of(run)["coverage"]["test"]
    assert (coverage["questions_without_topic"], coverage["answer_among_candidates"]) == (1, 0.75)


def test_a_set_without_topics_is_linked_and_one_without_reachable_answers_is_refused(run_on):
    bare = [{"question": record["question"], "answers": record["answers"]} for record in few("train")]
    assert report_of(run_on("bare", train=bare))["coverage"]["dev"]["answer_among_candidates"] == 1
    hopeless = [record | {"answers": ["nothing"]} for record in bare]
    assert "No training question has an answer" in run_on("hopeless", train=hopeless, fails=True)


def test_no_question_is_its_own_precedent(dated_run):
    record = few("train")[0]
    questions = [Question("q", record["question"], topics=(record["topic"],))]
    with GraphSession(find_graph("dated")) as session:
        example = Pruned(questions, pruned(new_task("open"), session, questions)).example(0)
    own, other = (
        Precedent.of(record["topic"], words, record["answers"]) for words in (example.words, ["who"])
    )
    assert not Precedents([own]).features(example).any()
    features = Precedents([other]).features(example)
    assert [example.answers[place] for place in features[:, 0].nonzero()[0]] == record["answers"]
    # As earlier releases stored it.
    config = {"topics": [], "shape": {"precedents": [[record["topic"], ["who"], record["answers"]]]}}
    upgrade_model(Report.model_construct(format=2, task="open"), config)
    assert config["shape"]["precedents"] == [other]


@pytest.mark.parametrize("split", ["train", "dev"])
def test_parts_that_are_prepared_apart_join_to_the_whole(dated_run, split):
    splits = load_dataset("dated").splits
    task, questions = new_task("open", train=splits["train"]), splits[split][:20]
    if split == "dev":
        questions[9] = Question("q", "Why?", topics=("The Flying Dutchman",), answers=())
    with GraphSession(find_graph("dated")) as session:
        shares = questions, questions[:9], questions[9:10], questions[10:]
        whole, *parts = (pruned(task, session, share, split == "train") for share in shares)

    def by_question(tables):
        rows = tables["examples"].to_pylist()
        links = tables["links"].to_pylist()
        return [
            link | {kind: [rows[row] for row in link[kind]] for kind in ("given", "linked")} for link in links
        ]

    joined = collect_tables(task.module("pruner").join(parts))
    assert by_question(joined) == by_question(whole)
    assert Pruned(questions, joined).was_linked == (split == "dev")


@pytest.mark.parametrize("model", ["tanet", "bamnet"])
def test_tanet_keeps_its_papers_settings_unless_the_user_changes_them(model, tmp_path):
    (own := tmp_path / "own.toml").write_text("train.patience = 4")
    for recipe, patience in (("quick", 20), ("paper", 20), (own, 4)):
        train = resolve(recipe, {"model": model}, dataset="webq", task="open").recipe.train
        assert (train.batch_size, train.schedule, train.patience) == (32, "plateau", patience)
