"""The parser's network with its tokenizer: loading it, saving it, its loss, and the search for queries."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, AutoTokenizer

from models.embedder import Embedder
from models.errors import NO_CODE_OR_KERNELS, loading
from models.semantic_parser import Memory, Packed, QuestionBatch, SemanticParser, States
from pipeline.text2cypher import PRETRAINED
from pipeline.text2cypher.examples import Example
from pipeline.text2cypher.inputs import FEATURES, Encoder, Flag, Lexicon, Token, pack, tokens_of
from retrieval.parsing.choices import CATEGORIES, HOP_SYMBOLS, SYMBOLS, ActionSpace, Column, QuestionSpace
from retrieval.parsing.derivation import MAX_ACTIONS, Action, Move, State, in_order, without_name
from retrieval.parsing.mentions import Linked
from retrieval.parsing.query import Query
from retrieval.parsing.terms import Role

# A hypothesis this far below the best, in log-probability, is given up.
_MARGIN = 6.0
_WAYS = torch.full((SYMBOLS,), 2)
_WAYS[[Move.ROOT, *HOP_SYMBOLS.values()]] = torch.tensor([1, 3, 4, 5])


class Prepared(NamedTuple):
    """A schema, encoded."""

    space: ActionSpace
    lexicon: Lexicon
    terms: Tensor


class Parse(NamedTuple):
    query: Query
    actions: tuple[Action, ...]
    log_probability: float


class Parses(NamedTuple):
    # The most probable first.
    found: list[Parse]
    tokens: list[Token]
    # [tokens, terms]: the probability that a token stands for a term.
    alignment: np.ndarray


class _Open(NamedTuple):
    """The choices that are open at several states, end to end."""

    rows: Tensor
    batch: Tensor
    step: Tensor
    # [states, most choices]
    mask: Tensor

    @classmethod
    def of(cls, choices: Sequence[np.ndarray], batch: Sequence[int], steps: Sequence[int]) -> "_Open":
        sizes = np.array([len(each) for each in choices])
        mask = np.arange(sizes.max()) < sizes[:, None]
        return cls(
            *map(
                torch.from_numpy,
                (np.concatenate(choices), np.repeat(batch, sizes), np.repeat(steps, sizes), mask),
            )
        )


class TrainingBatch(NamedTuple):
    packed: Packed
    questions: QuestionBatch
    terms: Sequence[Tensor]
    allowed: Tensor
    history: Tensor
    choices: _Open
    targets: Tensor


class Parser:
    def __init__(self, encoder: str) -> None:
        """A parser that has not been trained, on a pretrained BERT-style encoder."""
        self.config: dict[str, Any] = {"encoder": encoder}
        self.embed = Embedder(encoder, torch.device("cpu"), prompts=False)
        with loading(encoder):
            settings: dict[str, Any] = NO_CODE_OR_KERNELS | {
                "attn_implementation": "eager",
                "attention_probs_dropout_prob": 0.0,
                "hidden_dropout_prob": 0.0,
            }
            network = AutoModel.from_pretrained(
                encoder, dtype=torch.float32, add_pooling_layer=False, **settings
            )
            tokenizer = Tokenizer.from_str(AutoTokenizer.from_pretrained(encoder).backend_tokenizer.to_str())
        tokenizer.no_padding()
        self.encoder = Encoder(tokenizer)
        self.model = SemanticParser(network, CATEGORIES, len(Flag), FEATURES, len(Role)).eval()
        self._pretrained = {
            name: each.detach().clone() for name, each in self._trained() if name.startswith("encoder.")
        }

    @classmethod
    def load(cls, folder: Path = PRETRAINED) -> "Parser":
        config = json.loads((folder / "config.json").read_bytes())
        parser, stored = cls(config["encoder"]), load_file(folder / "model.safetensors")
        parser.config = config
        for name, weights in parser._trained():
            value = stored[name].float() * stored.get(f"{name}.scale", 1)
            weights.data.copy_(value + parser._pretrained.get(name, 0))
        return parser

    def save(self, folder: Path) -> None:
        """Matrices are stored in eight bits, and the encoder's as their change from the pretrained ones."""
        stored = {}
        for name, weights in self._trained():
            stored[name] = value = weights.detach().cpu() - self._pretrained.get(name, 0)
            if value.ndim == 2:
                stored[f"{name}.scale"] = scale = value.abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
                stored[name] = (value / scale).round().to(torch.int8)
        folder.mkdir(parents=True, exist_ok=True)
        save_file(stored, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(self.config, indent=2) + "\n")

    def _trained(self) -> list[tuple[str, torch.nn.Parameter]]:
        return [(name, each) for name, each in self.model.named_parameters() if each.requires_grad]

    def collate(self, space: ActionSpace, examples: Sequence[Example]) -> TrainingBatch:
        lexicon = Lexicon(space.terms, self.embed)
        segments, questions = self.encoder.questions(
            lexicon, [(each.linked, each.tokens) for each in examples]
        )
        steps = [
            (row, step, *pair)
            for row, each in enumerate(examples)
            for step, pair in enumerate(zip(each.choices, each.targets, strict=True))
        ]
        history = np.zeros(
            (len(examples), max(len(each.targets) for each in examples) + 1, len(Column)), np.int64
        )
        for row, step, offered, target in steps:
            history[row, step + 1] = offered[target]
        rows, places, choices, targets = zip(*steps, strict=True)
        return TrainingBatch(
            pack(segments),
            questions,
            (lexicon.parts, lexicon.roles, lexicon.nearby),
            pad_sequence([torch.from_numpy(each.allowed) for each in examples], True, 1),
            torch.from_numpy(history[:, :-1]),
            _Open.of(choices, rows, places),
            torch.tensor(targets),
        )

    def losses(self, batch: TrainingBatch) -> tuple[Tensor, Tensor]:
        """The negative log-likelihoods of the actions and of the words' alignment, per example."""
        parts, roles, nearby = batch.terms
        memory = self.model.remember(
            self.model.read(batch.packed),
            self.model.encode_terms(parts, roles),
            roles,
            nearby,
            batch.questions,
        )
        aligned = memory.alignment.masked_fill(~batch.allowed, -torch.inf).logsumexp(-1)
        scores = self._log_probabilities(memory, self.model.states(memory, batch.history), batch.choices)
        return -scores.gather(1, batch.targets[:, None]).sum() / len(aligned), -aligned.sum() / len(aligned)

    @torch.inference_mode()
    def prepare(self, space: ActionSpace) -> Prepared:
        lexicon = Lexicon(space.terms, self.embed)
        return Prepared(space, lexicon, self.model.encode_terms(lexicon.parts, lexicon.roles))

    @torch.inference_mode()
    def parse(self, schema: Prepared, linked: Linked, beams: int = 6, margin: float = _MARGIN) -> Parses:
        """Beam search. Spellings of one query are merged."""
        tokens, lexicon, question = tokens_of(linked), schema.lexicon, QuestionSpace(schema.space, linked)
        segments, batch = self.encoder.questions(lexicon, [(linked, tokens)])
        memory = self.model.remember(
            self.model.read(pack(segments)), schema.terms, lexicon.roles, lexicon.nearby, batch
        )
        beam, scores, history = [State()], torch.zeros(1), np.zeros((1, 1, len(Column)), np.int64)
        found: dict[Query, Parse] = {}
        best = -math.inf
        while beam and history.shape[1] < MAX_ACTIONS:
            offered = [question.choices(state) for state in beam]
            # The hypotheses' last states are scored as the steps of one question.
            states = States(
                *(each[None, :, -1] for each in self.model.states(memory, torch.from_numpy(history)))
            )
            totals = scores[:, None] + self._log_probabilities(
                memory, states, _Open.of([each.rows for each in offered], [0] * len(beam), range(len(beam)))
            )
            ranked = totals.flatten().nan_to_num(-math.inf, neginf=-math.inf).sort(descending=True)
            kept: list[tuple[State, float, np.ndarray]] = []
            for score, place in zip(ranked.values.tolist(), ranked.indices.tolist(), strict=True):
                row, column = divmod(place, totals.shape[1])
                if len(kept) == beams or score <= max(best, kept[0][1] if kept else best) - margin:
                    break
                state = beam[row].after(offered[row].actions[column])
                if state.query is None:
                    kept.append((state, score, np.vstack([history[row], offered[row].rows[column]])))
                    continue
                query, best = without_name(in_order(state.query), schema.space.ontology), max(best, score)
                earlier = found[query].log_probability if query in found else -math.inf
                found[query] = Parse(query, state.history, float(np.logaddexp(earlier, score)))
            if not kept:
                break
            beam, scores, history = (
                [each[0] for each in kept],
                torch.tensor([each[1] for each in kept]),
                np.stack([each[2] for each in kept]),
            )
        return Parses(
            sorted(found.values(), key=lambda each: -each.log_probability),
            tokens,
            memory.alignment[0].exp().numpy(),
        )

    def _log_probabilities(self, memory: Memory, states: States, choices: _Open) -> Tensor:
        logits = self.model(memory, states, choices.rows, choices.batch, choices.step, _WAYS)
        return (
            logits.new_full(choices.mask.shape, -torch.inf)
            .masked_scatter(choices.mask, logits)
            .log_softmax(1)
        )
