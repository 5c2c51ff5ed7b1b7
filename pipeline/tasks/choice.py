"""Multiple choice: one subgraph for each question and choice."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from pipeline.cache import model_identity
from pipeline.datasets.questions import Question
from pipeline.progress import progress
from pipeline.recipes.schema import Recipe
from pipeline.tasks.base import Learner, Prediction, Task
from retrieval.schema import NodeType

if TYPE_CHECKING:
    from pipeline.session import GraphSession
    from pipeline.shards import Pieces, Tables

# Memory follows the size of a block's subgraphs, which grows steeply with the hops.
_QUESTIONS_A_BLOCK = {1: 512, 2: 256, 3: 16}
_NEGATION = re.compile(
    r"\b(no|not|never|none|nothing|neither|nor|cannot|unlikely|without)\b|n['\u2019]t\b", re.I
)


class MultipleChoice(Task):
    name = "choice"
    models = {"qagnn": "models.qagnn:QAGNN", "lm": "models.lm:LanguageModelAlone"}  # noqa: RUF012
    main_metric = "accuracy"

    def settings(self, stage: str, recipe: Recipe) -> Any:
        if stage == "retrieve":
            return recipe.retrieval.model_dump()
        if stage == "prune":
            scorer = recipe.relevance.scorer
            masked_lm = model_identity(recipe.masked_lm) if scorer == "masked_lm" else None
            return [scorer, recipe.relevance.max_nodes, model_identity(recipe.embedder), masked_lm]
        settings = recipe.model_dump(include={"model", "seed", "encoder", "gnn", "train"})
        return [settings, model_identity(recipe.encoder.name)]

    def retrieve(self, graph: "GraphSession", recipe: Recipe, questions: Sequence[Question]) -> "Pieces":
        import pyarrow as pa

        from retrieval.subgraphs import Topics, link_topics, retrieve_subgraphs

        yield "relations", pa.table({"name": pa.array(graph.neighbours.relations, pa.large_string())})
        size = _QUESTIONS_A_BLOCK[recipe.retrieval.hops]
        blocks = [questions[start : start + size] for start in range(0, len(questions), size)]
        linker = graph.linker

        def link(block: Sequence[Question]) -> list[Topics]:
            return link_topics(linker, [q.text for q in block], [q.choices for q in block])

        # Linking runs ahead while Neo4j works.
        with progress("Retrieving", len(questions)) as bar, ThreadPoolExecutor(1) as pool:
            for block, topics in zip(blocks, pool.map(link, blocks), strict=True):
                yield "subgraphs", retrieve_subgraphs(graph.neighbours, topics, recipe.retrieval.hops)
                bar.update(len(block))

    def pruner(self, recipe: Recipe) -> Callable[[Sequence[Question], "Tables"], "Pieces"]:
        from pipeline.tasks.choice_pruner import ChoicePruner

        return ChoicePruner(recipe)

    def warm_up(self, pruner: Any, pruned: "Tables") -> None:
        pruner.remember(pruned)

    def coverage(self, questions: Sequence[Question], pruned: "Tables") -> dict[str, float]:
        import numpy as np
        import pyarrow.compute as pc

        from retrieval.ragged import ListColumn, bounds_of, owners_of

        subgraphs = pruned["subgraphs"]
        types, bounds = ListColumn(subgraphs["node_type"]).take(np.arange(len(subgraphs)))
        nodes = np.diff(bounds)
        question_of = owners_of(bounds_of([len(question.choices) for question in questions]))
        return {
            "questions_without_topic": int((np.bincount(question_of, nodes) == 0).sum()),
            "choices_without_topic": len(nodes) - len(np.unique(owners_of(bounds)[types == NodeType.ANSWER])),
            "empty_subgraphs": int((nodes == 0).sum()),
            "mean_nodes": float(nodes.mean()),
            "mean_edges": pc.mean(pc.list_value_length(subgraphs["relation"])).as_py(),
        }

    def learner(self) -> type[Learner[Any, Any]]:
        from pipeline.tasks.choice_learner import ChoiceLearner

        return ChoiceLearner

    def score(self, question: Question, prediction: Prediction) -> dict[str, float]:
        return {"accuracy": float(question.answers == (prediction["prediction"],))}

    def slices(self, question: Question, prediction: Prediction) -> list[str]:
        size = "over_10_entities" if prediction["entities"] > 10 else "up_to_10_entities"
        return [*question.tags, size, *(["negation"] if _NEGATION.search(question.text) else [])]
