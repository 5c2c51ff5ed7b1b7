"""Every setting of a run. A default here holds wherever a recipe file is silent."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from retrieval.schema import MOST_HOPS

Share = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Retrieval(Section):
    hops: int = Field(default=2, ge=1, le=MOST_HOPS)


class Relevance(Section):
    scorer: Literal["embedding", "masked_lm", "none"] = "embedding"
    # Empty means `encoder.name`. The embedder also gives the entities their features.
    embedder: str = ""
    masked_lm: str = ""
    # With the context node.
    max_nodes: int = Field(default=200, ge=2)


class Encoder(Section):
    name: str = "sentence-transformers/all-MiniLM-L6-v2"
    layout: Literal["pair", "shared"] = "shared"
    pooling: Literal["first", "mean"] = "mean"
    max_tokens: int = Field(default=256, ge=64)
    train_word_embeddings: bool = False


class Gnn(Section):
    width: PositiveInt = 64
    layers: NonNegativeInt = 3
    heads: PositiveInt = 4
    dropout: Share = 0.1
    norm: Literal["layer", "batch"] = "layer"

    @model_validator(mode="after")
    def _width_divides(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError("width must be even and a multiple of heads")
        return self


class Train(Section):
    epochs: PositiveInt = 3
    # Questions to an optimiser step.
    batch_size: PositiveInt = 32
    optimizer: Literal["adamw", "radam"] = "adamw"
    learning_rate: NonNegativeFloat = 1e-3
    encoder_learning_rate: NonNegativeFloat = 1e-4
    weight_decay: NonNegativeFloat = 0.01
    # "plateau" divides the rates by ten after `plateau_epochs` epochs without a better dev score.
    schedule: Literal["linear", "constant", "plateau"] = "linear"
    plateau_epochs: PositiveInt = 3
    warmup: Share = 0.06
    frozen_encoder_epochs: NonNegativeInt = 0
    # Stop after this many epochs without a better dev score; 0 never stops early.
    patience: NonNegativeInt = 0
    max_gradient_norm: float = Field(default=1.0, gt=0)


class Recipe(Section):
    model: str
    seed: int = Field(default=0, ge=0, lt=2**32)
    retrieval: Retrieval = Retrieval()
    relevance: Relevance = Relevance()
    encoder: Encoder = Encoder()
    gnn: Gnn = Gnn()
    train: Train = Train()

    @property
    def embedder(self) -> str:
        return self.relevance.embedder or self.encoder.name

    @property
    def masked_lm(self) -> str:
        return self.relevance.masked_lm or self.encoder.name
