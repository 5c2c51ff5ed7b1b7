"""Times the `paper` recipe's models on OpenBookQA's real subgraphs, on whichever device is here.

    python benchmarks/model_speed.py export DIR             # needs Neo4j and the model hub
    python benchmarks/model_speed.py measure DIR [gnn] [relevance] [epoch]    # needs neither

The encoder has the shape of roberta-large and random weights, which take the same time as trained ones.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import torch
import transformers

from models.device import best_device, describe, mixed_precision
from models.masked_lm import MaskedLanguageModel
from models.qagnn import QAGNN
from pipeline.datasets.questions import Question
from pipeline.recipes import resolve_recipe
from pipeline.shards import collect_tables, read_tables
from pipeline.tasks.choice import MultipleChoice
from pipeline.training.trainer import Split, Trainer
from retrieval.batches import WorkingGraphs
from retrieval.features import FeatureIndex
from retrieval.ragged import ListColumn
from retrieval.relevance import Context, masked_lm_relevance, prune
from retrieval.schema import edge_type_count

LARGE = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
TASK, DEVICE = MultipleChoice(), best_device()
ON_GPU = DEVICE.type == "cuda"


def export(folder):
    from pipeline.orchestrator import plan, session_for
    from pipeline.stages.prepare import Preparation

    questions, task, recipe = plan("obqa", "paper", {}, None)
    train = questions.splits["train"]
    with session_for(questions, None, None)[0] as session:
        retrieved = Preparation(task, recipe).retrieve(session, train)
    transformers.AutoTokenizer.from_pretrained("FacebookAI/roberta-base").save_pretrained(folder / "shape")
    transformers.AutoConfig.from_pretrained("FacebookAI/roberta-base", **LARGE).save_pretrained(
        folder / "shape"
    )
    (folder / "questions.json").write_text(json.dumps([vars(question) for question in train]))
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 12))
    for name, table in read_tables(retrieved.folder).items():
        with pa.ipc.new_file(str(folder / f"{name}.arrow"), table.schema, options=options) as writer:
            writer.write_table(table)


def seconds(work):
    started = time.perf_counter()
    work()
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter() - started


def peak_memory():
    if not ON_GPU:
        return ""
    peak = torch.cuda.max_memory_allocated() / 2**30
    torch.cuda.reset_peak_memory_stats()
    return f", peak {peak:.1f} GiB"


def prune_at_random(retrieved):
    rng = np.random.default_rng(0)
    features = FeatureIndex(lambda names: rng.normal(0, 0.03, (len(names), 1024)).astype(np.float16))
    yield "relations", retrieved["relations"]
    for block in retrieved["subgraphs"].to_batches():
        pruned = prune(block, rng.normal(size=len(block["entity"].flatten())), 199, rescale=True)
        yield from zip(("subgraphs", "features"), features.attach(pruned), strict=True)


def time_gnn(recipe, pruned):
    relations = pruned["relations"]["name"].to_pylist()
    graphs = WorkingGraphs(pruned["subgraphs"], pruned["features"], relations, relations)
    size, count = (512, 24) if ON_GPU else (32, 12)
    rows = np.random.default_rng(0).permutation(len(pruned["subgraphs"]))[: size * count].reshape(count, size)
    batches = [graphs.batch(some).to(DEVICE) for some in rows]
    context = torch.randn(size, 1024, device=DEVICE)
    shape = {"context_width": 1024, "feature_width": 1024, "edge_types": edge_type_count(len(relations))}
    model = QAGNN(**shape, **recipe.gnn.model_dump()).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def infer(batch):
        with mixed_precision(DEVICE):
            return model(context, batch)

    def train(batch):
        optimizer.zero_grad()
        infer(batch).logsumexp(0).backward()
        optimizer.step()

    nodes, edges = (
        np.mean([getattr(b, name) for b in batches]) / size for name in ("num_nodes", "num_edges")
    )
    print(f"GNN: {size} graphs a step, of {nodes:.0f} nodes and {edges:.0f} edges with inverses and loops")
    for name, step in (("training", train), ("inference", infer)):
        with torch.set_grad_enabled(model.train(step is train).training):
            first, *rest = (seconds(lambda step=step: [step(batch) for batch in batches]) for _ in range(4))
        each = median(rest) / rows.size * 1000
        print(f"  {name}: {each:.4f} ms a graph (first pass {first:.1f} s){peak_memory()}")


def time_relevance(recipe, questions, retrieved):
    count = 256 if ON_GPU else 2
    block = retrieved["subgraphs"].slice(0, count).combine_chunks().to_batches()[0]
    contexts = [Context(q.text, choice) for q in questions for choice in q.choices][:count]
    tokenizer = transformers.AutoTokenizer.from_pretrained(recipe.masked_lm)
    model = transformers.AutoModelForMaskedLM.from_pretrained(recipe.masked_lm).to(DEVICE).eval()

    @torch.inference_mode()
    def plain(texts):
        """Our own baseline: float32, in order, 50 padded texts at a time."""
        scores = []
        for start in range(0, len(texts), 50):
            inputs = tokenizer(texts[start : start + 50], padding=True, return_tensors="pt").to(DEVICE)
            logits = model(**inputs).logits.flatten(0, 1)
            loss = torch.nn.functional.cross_entropy(logits, inputs.input_ids.flatten(), reduction="none")
            scores += (-(loss.view_as(inputs.input_ids) * inputs.attention_mask).sum(1)).tolist()
        return np.array(scores)

    scores = {}
    for name, scorer in (("plain", plain), ("product", MaskedLanguageModel(recipe.masked_lm, DEVICE))):
        scorer(["warm up"])
        for _ in range(2 if ON_GPU else 1):
            took = seconds(
                lambda n=name, s=scorer: scores.update({n: masked_lm_relevance(block, contexts, s)})
            )
        print(f"Masked-LM relevance, {name}: {took / len(scores[name]) * 1000:.4f} ms a node{peak_memory()}")
    bounds = ListColumn(retrieved["subgraphs"]["entity"]).take(np.arange(count))[1]
    ranks = [[part.argsort().argsort() for part in np.split(each, bounds[1:-1])] for each in scores.values()]
    agreement = np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(*ranks, strict=True) if len(a) > 2])
    print(f"  mean rank correlation within a subgraph: {agreement:.5f}")


def time_epoch(recipe, questions, pruned):
    learner = TASK.learner().create(recipe, questions, pruned)
    learner.model.to(DEVICE)
    trainer = Trainer(learner, recipe, Split(questions, pruned))
    unfrozen = recipe.train.frozen_encoder_epochs + 1
    for epoch in (1, 2, unfrozen, unfrozen + 1, unfrozen + 2):
        took = seconds(lambda epoch=epoch: trainer.run_epoch(epoch, 0))
        print(f"Epoch, encoder {'frozen' if epoch < unfrozen else 'learning'}: {took:.1f} s{peak_memory()}")


def measure(folder, parts):
    print(describe(DEVICE), "torch", torch.__version__)
    questions = [Question(**fields) for fields in json.loads((folder / "questions.json").read_text())]
    retrieved = read_tables(folder)
    pruned = collect_tables(prune_at_random(retrieved))
    with tempfile.TemporaryDirectory() as encoder:
        recipe = resolve_recipe("paper", {"encoder.name": encoder}, dataset="obqa", models=TASK.models)
        if "gnn" in parts:
            time_gnn(recipe, pruned)
        if parts & {"relevance", "epoch"}:
            transformers.AutoTokenizer.from_pretrained(folder / "shape").save_pretrained(encoder)
            with DEVICE:
                config = transformers.AutoConfig.from_pretrained(folder / "shape")
                transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(encoder)
        if "relevance" in parts:
            time_relevance(recipe, questions, retrieved)
        if "epoch" in parts:
            time_epoch(recipe, questions, pruned)


if __name__ == "__main__":
    if sys.argv[1] == "export":
        export(Path(sys.argv[2]))
    else:
        measure(Path(sys.argv[2]), set(sys.argv[3:] or ["gnn", "relevance", "epoch"]))
