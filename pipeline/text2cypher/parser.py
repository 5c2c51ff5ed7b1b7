"""The parser's network with its tokenizer, and how they are stored."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from models.embedder import Embedder
from models.errors import NO_CODE_OR_KERNELS, loading
from models.semantic_parser import Memory, SemanticParser, States
from pipeline.errors import PipelineError
from pipeline.text2cypher import PRETRAINED
from pipeline.text2cypher.inputs import FEATURES, FORMS, Encoder, Flag, Lexicon
from retrieval.parsing.choices import CATEGORIES, HOP_SYMBOLS, SYMBOLS, ActionSpace, Column, Fit
from retrieval.parsing.derivation import Move
from retrieval.parsing.ontology import Direction
from retrieval.parsing.terms import Role

MODEL_FORMAT = 2
# Which of the network's term queries reads each symbol's term.
_WAYS = torch.full((SYMBOLS,), 2)
_WAYS[[Move.ROOT, *HOP_SYMBOLS.values()]] = torch.tensor([1, 3, 4, 5])
# For each symbol: 1 for a hop out, and -1 for a hop in.
SIGNS = torch.zeros(SYMBOLS)
SIGNS[[HOP_SYMBOLS[Direction.OUT], HOP_SYMBOLS[Direction.IN]]] = torch.tensor([1.0, -1.0])


class Prepared(NamedTuple):
    """A schema, encoded."""

    space: ActionSpace
    lexicon: Lexicon
    terms: Tensor


class OpenChoices(NamedTuple):
    """The choices that are open at several states, end to end."""

    rows: Tensor
    batch: Tensor
    step: Tensor
    # [states, most choices]
    mask: Tensor

    @classmethod
    def of(cls, choices: Sequence[np.ndarray], batch: Sequence[int], steps: Sequence[int]) -> "OpenChoices":
        sizes = np.array([len(each) for each in choices])
        mask = np.arange(sizes.max()) < sizes[:, None]
        return cls(
            *map(
                torch.from_numpy,
                (np.concatenate(choices), np.repeat(batch, sizes), np.repeat(steps, sizes), mask),
            )
        )


class Parser:
    def __init__(self, encoder: str, width: int = 192) -> None:
        """A parser that has not been trained, on a pretrained BERT-style encoder."""
        self.config: dict[str, Any] = {"format": MODEL_FORMAT, "encoder": encoder, "width": width}
        self.embed = Embedder(encoder, torch.device("cpu"), prompts=False)
        with loading(encoder):
            settings: dict[str, Any] = NO_CODE_OR_KERNELS | {
                # The embedder has just fetched them.
                "local_files_only": True,
                "attn_implementation": "eager",
                "attention_probs_dropout_prob": 0.0,
                "hidden_dropout_prob": 0.0,
            }
            network = AutoModel.from_pretrained(encoder, dtype=torch.float32, **settings)
            network.pooler = None
            tokenizer = Tokenizer.from_str(
                AutoTokenizer.from_pretrained(encoder, local_files_only=True).backend_tokenizer.to_str()
            )
        tokenizer.no_padding()
        self.encoder = Encoder(tokenizer)
        self.model = SemanticParser(network, CATEGORIES, len(Flag), FEATURES, len(Role), FORMS, width).eval()
        self._pretrained = {
            name: each.detach().clone()
            for name, each in self.trained_parameters()
            if name.startswith("encoder.")
        }

    @classmethod
    def load(cls, folder: Path = PRETRAINED) -> "Parser":
        config = json.loads((folder / "config.json").read_bytes())
        if config["format"] > MODEL_FORMAT:
            raise PipelineError(f"A newer release stored {folder}. Upgrade the pipeline to open it.")
        parser, stored = (
            cls(config["encoder"], config["width"]),
            load_file(folder / "model.safetensors"),
        )
        parser.config |= config | {"format": MODEL_FORMAT}
        values = {name: each.float() * stored.get(f"{name}.scale", 1) for name, each in stored.items()}
        if config["format"] == 1:
            values = parser.model.state_dict() | _with_leaf_role(values, config["width"])
        for name, weights in parser.trained_parameters():
            weights.data.copy_(values[name] + parser._pretrained.get(name, 0))
        return parser

    def save(self, folder: Path) -> None:
        """Matrices are stored in eight bits, and the encoder's as their change from the pretrained ones."""
        stored = {}
        for name, weights in self.trained_parameters():
            stored[name] = value = weights.detach().cpu() - self._pretrained.get(name, 0)
            if value.ndim == 2:
                stored[f"{name}.scale"] = scale = value.abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
                stored[name] = (value / scale).round().to(torch.int8)
        folder.mkdir(parents=True, exist_ok=True)
        save_file(stored, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(self.config, indent=2) + "\n")

    def shrink(self, share: float) -> None:
        """Keep only this share of the encoder's change from its pretrained weights (Wortsman et al. 2022)."""
        for name, weights in self.trained_parameters():
            if name in self._pretrained:
                weights.data.lerp_(self._pretrained[name], 1 - share)

    def trained_parameters(self) -> list[tuple[str, torch.nn.Parameter]]:
        return [(name, each) for name, each in self.model.named_parameters() if each.requires_grad]

    @torch.inference_mode()
    def prepare(self, space: ActionSpace) -> Prepared:
        lexicon = Lexicon(space.terms, self.embed)
        return Prepared(space, lexicon, self.model.encode_terms(lexicon.parts, lexicon.roles))

    def log_probabilities(self, memory: Memory, states: States, choices: OpenChoices) -> Tensor:
        rows = choices.rows
        signs = SIGNS[rows[:, Column.SYMBOL]] * (rows[:, Column.FIT] == Fit.BETWEEN_LIKE_TYPES)
        logits = self.model(memory, states, rows, choices.batch, choices.step, _WAYS, signs)
        return (
            logits.new_full(choices.mask.shape, -torch.inf)
            .masked_scatter(choices.mask, logits)
            .log_softmax(1)
        )


def _with_leaf_role(values: dict[str, Tensor], width: int) -> dict[str, Tensor]:
    """Format 1 had one role for all induced types. It had no polarity either, which is idle until trained."""
    roles = [*range(Role.INDUCED_LEAF), Role.INDUCED_TYPE]
    columns = [*range(2 * width), *(2 * width + role for role in roles), -1]
    tables = {name: values[name][roles] for name in ("roles.weight", "term_gates.weight")}
    return values | tables | {"fuse.weight": values["fuse.weight"][:, columns]}
