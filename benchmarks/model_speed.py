"""Times the `paper` recipe's models on OpenBookQA's real subgraphs, on whichever device is here.

Unless a model is named, it has the shape of roberta-large and random weights, which take the same time.
"""

import copy
import json
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import torch
import transformers

from benchmarks.measure import Meter
from benchmarks.plain import conv_by_edges, padded_masked_lm
from models.device import best_device, device_name, mixed_precision
from models.masked_lm import MaskedLanguageModel
from models.qagnn import QAGNN
from pipeline.datasets.questions import Question
from pipeline.recipes import resolve
from pipeline.runs.plan import plan
from pipeline.stages.ingest import ingest
from pipeline.stages.prepare import retrieve
from pipeline.storage.shards import collect_tables, read_tables
from pipeline.tasks.choice.task import MultipleChoice
from pipeline.training.trainer import Split, Trainer
from retrieval.batches import WorkingGraphs
from retrieval.features import FeatureIndex
from retrieval.ragged import from_lists
from retrieval.relevance import Context, masked_lm_relevance, prune
from retrieval.schema import edge_type_count

LARGE = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
WIDTH = LARGE["hidden_size"]
DEVICE = best_device()
ON_GPU = DEVICE.type == "cuda"


def export_subgraphs(folder):
    questions, retrieved = training_set(None)
    _save_shape(None, folder / "shape")
    (folder / "questions.json").write_text(json.dumps([vars(question) for question in questions]))
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 12))
    for name, table in retrieved.items():
        with pa.ipc.new_file(str(folder / f"{name}.arrow"), table.schema, options=options) as writer:
            writer.write_table(table)


def training_set(exported):
    """The questions and their retrieved tables."""
    print(f"{device_name(DEVICE)}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    if exported:
        questions = json.loads((exported / "questions.json").read_text())
        return [Question(**fields) for fields in questions], read_tables(exported)
    job = ingest(plan("obqa", "paper"))
    with job.session:
        questions, retrieved = retrieve(job).retrieved["train"]
    return questions, read_tables(retrieved.folder)


def time_gnn(exported, graphs, steps, compiled=False):
    batches, edge_types = gnn_batches(training_set(exported)[1], graphs or (512 if ON_GPU else 32), steps)
    size = batches[0].num_graphs
    nodes, edges = (
        np.mean([getattr(b, name) for b in batches]) / size for name in ("num_nodes", "num_edges")
    )
    print(f"GNN: {size} graphs per step, of {nodes:.0f} nodes and {edges:.0f} edges with inverses and loops")
    shape = {"context_width": WIDTH, "feature_width": WIDTH, "edge_types": edge_types}
    settings = _paper_task().recipe.gnn.model_dump(include={"width", "layers", "heads", "dropout", "norm"})
    model = QAGNN(**shape, **settings).to(DEVICE)
    plain = copy.deepcopy(model)
    for conv in plain.convs:
        conv.forward = partial(conv_by_edges, conv)
    context = torch.randn(size, WIDTH, device=DEVICE)
    _time_steps("product", model, context, batches, passes=4)
    if compiled:
        _time_steps("under torch.compile", torch.compile(model, dynamic=True), context, batches, passes=4)
    # Its memory goes by the edge, and a GPU's step would not fit.
    if not ON_GPU:
        _time_steps("our own plain baseline", plain, context, batches[:1], passes=2)


def gnn_batches(retrieved, size, steps):
    """Batches of subgraphs drawn at random, and the number of edge types."""
    rows = np.random.default_rng(0).permutation(len(retrieved["subgraphs"]))[: size * steps]
    pruned = collect_tables(_prune_at_random(retrieved | {"subgraphs": retrieved["subgraphs"].take(rows)}))
    relations = pruned["relations"]["name"].to_pylist()
    graphs = WorkingGraphs(pruned["subgraphs"], pruned["features"], relations, relations)
    batches = [graphs.batch(some).to(DEVICE) for some in np.arange(size * steps).reshape(steps, size)]
    return batches, edge_type_count(len(relations))


def _time_steps(name, model, context, batches, passes):
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def infer(batch):
        with mixed_precision(DEVICE):
            return model(context, batch)

    def train(batch):
        optimizer.zero_grad()
        infer(batch).logsumexp(0).backward()
        optimizer.step()

    for work, step in (("inference", infer), ("training", train)):
        with torch.set_grad_enabled(model.train(step is train).training):
            _, *rest = (_cost(lambda step=step: [step(batch) for batch in batches]) for _ in range(passes))
        each = 1000 * median(cost.seconds for cost in rest) / len(batches) / len(context)
        print(
            f"  {name}, {work}: {each:.4f} ms per graph, {max(cost.peak_bytes for cost in rest) / 1e9:.2f} GB"
        )


def time_masked_lm(exported, model, pairs):
    questions, retrieved = training_set(exported)
    contexts = [Context(question.text, choice) for question in questions for choice in question.choices]
    rows = np.random.default_rng(0).permutation(len(contexts))[:pairs]
    block = retrieved["subgraphs"].take(rows).combine_chunks().to_batches()[0]
    contexts, scores = [contexts[row] for row in rows], []
    with _encoder(exported, model) as name:
        for label, load in (("product", MaskedLanguageModel), ("our own plain baseline", padded_masked_lm)):
            scorer = load(name, DEVICE)
            scorer(["warm up"])
            for _ in range(2 if ON_GPU else 1):
                cost = _cost(
                    lambda scorer=scorer: scores.append(masked_lm_relevance(block, contexts, scorer))
                )
            each = 1000 * cost.seconds / len(scores[-1])
            print(f"Masked-LM relevance, {label}, {len(scores[-1])} nodes: {cost}; {each:.4f} ms per node")
    cuts = from_lists(block["entity"])[1][1:-1]
    ranks = [[part.argsort().argsort() for part in np.split(each, cuts)] for each in (scores[0], scores[-1])]
    agreement = np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(*ranks, strict=True) if len(a) > 2])
    print(f"  mean rank correlation within a subgraph: {agreement:.5f}")


def time_paper_epoch(exported, limit):
    questions, retrieved = training_set(exported)
    questions = questions[:limit]
    subgraphs = retrieved["subgraphs"].slice(0, sum(len(question.choices) for question in questions))
    pruned = collect_tables(_prune_at_random(retrieved | {"subgraphs": subgraphs}))
    with _encoder(exported, None) as name:
        task = _paper_task({"encoder.name": name})
        learner = task.learner_class().create(task, questions, pruned)
    learner.model.to(DEVICE)
    trainer = Trainer(learner, Split(questions, pruned))
    unfrozen = task.recipe.train.frozen_encoder_epochs + 1
    for epoch in (1, 2, unfrozen, unfrozen + 1, unfrozen + 2):
        cost = _cost(partial(trainer.run_epoch, epoch, 0))
        encoder = "frozen" if epoch < unfrozen else "learning"
        print(f"Epoch of {len(questions):,} questions, encoder {encoder}: {cost}", flush=True)


def _cost(work):
    """On a GPU, the memory is the GPU's."""
    with Meter() as meter:
        work()
        if not ON_GPU:
            return meter.lap()
        torch.cuda.synchronize()
        cost = meter.lap()._replace(peak_bytes=torch.cuda.max_memory_allocated())
    torch.cuda.reset_peak_memory_stats()
    return cost


def _paper_task(settings=None):
    return MultipleChoice(*resolve("paper", settings or {}, dataset="obqa", task="choice")[:2])


def _prune_at_random(retrieved):
    rng = np.random.default_rng(0)
    features = FeatureIndex(lambda names: rng.normal(0, 0.03, (len(names), WIDTH)).astype(np.float16))
    yield "relations", retrieved["relations"]
    for block in retrieved["subgraphs"].to_batches():
        pruned = prune(block, rng.normal(size=len(block["entity"].flatten())), 199, rescale=True)
        yield from zip(("subgraphs", "features"), features.attach(pruned), strict=True)


def _save_shape(exported, folder):
    source = exported / "shape" if exported else "FacebookAI/roberta-base"
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(folder)
    transformers.AutoConfig.from_pretrained(source, **LARGE).save_pretrained(folder)


@contextmanager
def _encoder(exported, name):
    """`name`, or else the folder of a large model with random weights."""
    with tempfile.TemporaryDirectory() as folder:
        if not name:
            _save_shape(exported, Path(folder))
            with DEVICE:
                config = transformers.AutoConfig.from_pretrained(folder)
                transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
        yield name or folder
