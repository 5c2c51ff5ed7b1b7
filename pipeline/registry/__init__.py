"""The built-in models. To add one, write its `nn.Module` and list it here."""

from functools import partial

from pipeline.registry.spec import ModelSpec

# The settings that only QA-GNN's attention reads.
ATTENTION = ("gnn.heads", "gnn.norm", "gnn.context_edges", "gnn.node_types", "gnn.relations", "gnn.relevance")
# The settings that show a model more of the graph. A control gets neither.
GRAPH_EXTRAS = ("gnn.links", "encoder.sentences")
ENCODER_SCHEDULE = ("train.encoder_learning_rate", "train.frozen_encoder_epochs")
WITHOUT_LAYERS = (*ATTENTION, "gnn.layers")

_GNN_SIZES = ("context_width", "feature_width", "edge_types")
_choice = partial(ModelSpec, "pipeline.tasks.choice.learner:ChoiceLearner", "gnn", _GNN_SIZES)
_logical = partial(
    ModelSpec, "pipeline.tasks.logical.learner:LogicalLearner", "gnn", (*_GNN_SIZES, "entities")
)
_ranker = partial(
    ModelSpec,
    "pipeline.tasks.open.ranker:RankerLearner",
    "ranker",
    ("relations", "types", "features", "text_width"),
)
_tanet = partial(
    ModelSpec,
    "pipeline.tasks.open.tanet:TAnetLearner",
    "tanet",
    ("words", "word_width", "relations", "types", "tenses"),
    ignores=ENCODER_SCHEDULE,
    recipe="tanet",
)

# A model for open questions that queries the graph itself. It has no learner, and no class to derive from.
PARSER = "text2cypher"
_UNREAD_BY_PARSER = (
    *("model_args", "encoder", "candidates", "train.optimizer", "train.weight_decay", "train.schedule"),
    *("train.plateau_epochs", "train.warmup", "train.frozen_encoder_epochs", "train.patience"),
    *("train.max_gradient_norm", "train.precision"),
)
PARSER_SPEC = ModelSpec("", "", (), "", _UNREAD_BY_PARSER, recipe=PARSER)

# By task, then by name. A task's first model is its default.
MODELS = {
    "choice": {
        "qagnn": _choice("models.qagnn:QAGNN"),
        "lm": _choice("models.lm:LanguageModelAlone", WITHOUT_LAYERS + GRAPH_EXTRAS),
        "one_bit": _choice("models.one_bit:OneBit", WITHOUT_LAYERS + GRAPH_EXTRAS),
        "rn": _choice("models.baselines.rn:RelationNetwork", WITHOUT_LAYERS),
        "rgcn": _choice("models.baselines.rgcn:RGCN", ATTENTION),
        "gconattn": _choice("models.baselines.gconattn:GconAttn", WITHOUT_LAYERS),
        "kagnet": _choice("models.baselines.kagnet:KagNet", WITHOUT_LAYERS),
        "mhgrn": _choice("models.baselines.mhgrn:MHGRN", ATTENTION),
    },
    "open": {
        "ranker": _ranker("models.ranker:Ranker"),
        "tanet": _tanet("models.tanet:TAnet"),
        "bamnet": _tanet("models.tanet:BAMnet"),
    },
    "logical": {
        "qagnn": _logical("models.entity_scorer:NodeScorer"),
        "lm": _logical("models.entity_scorer:TextScorer", ("gnn",)),
    },
}
