"""A semantic parser that reads a schema as text, and so needs no training for a new one."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.polarity import Polarity

_EPSILON = 1e-3
_MAX_LOG_ODDS = 5


class Packed(NamedTuple):
    """Texts packed into rows. Each tensor is [rows, tokens]."""

    ids: Tensor
    positions: Tensor
    # A token attends to those of its own segment.
    segments: Tensor
    flags: Tensor
    # The output vector that a token is averaged into, counted from 1. 0 is for none.
    groups: Tensor


class QuestionBatch(NamedTuple):
    # [batch, words]: the group of each word in a `Packed`, or 0 for padding.
    groups: Tensor
    flags: Tensor
    # [batch, words, terms, features]: how alike a word and a term are, to a frozen encoder and by spelling.
    likeness: Tensor
    # [batch, words, terms]: 1 where a word is in a term's name or gloss.
    is_spelt: Tensor
    # [batch, words, terms]: the terms of the attributes in which a word was found as a value.
    links: Tensor
    # [batch, mentions, words]: the share of each word in a mention. Mention 0 is empty.
    mentions: Tensor
    # [batch, words]: 1 for a word that must be used as a value.
    is_marked: Tensor


class Memory(NamedTuple):
    """All that the decoder reads and that does not change from step to step."""

    # [batch, words, width], and [batch, words].
    words: Tensor
    mask: Tensor
    is_marked: Tensor
    # [terms, width], and [terms, key width].
    terms: Tensor
    term_keys: Tensor
    # [batch, words, terms]: the log-probability that a word stands for a term.
    alignment: Tensor
    is_spelt: Tensor
    # [batch, terms, width]: the words that stand for each term.
    said: Tensor
    # [batch, mentions, width], and [batch, mentions, words].
    mentions: Tensor
    in_mention: Tensor
    # [batch, words, terms + 2 * types + mentions]: all that a word can be evidence for.
    targets: Tensor
    # [batch, targets, 2]: the most and the sum of that evidence.
    anywhere: Tensor
    # [batch, words, terms]: the log-odds that a word's subject is a relation's source.
    polarity: Tensor
    # The words' keys for `directions`.
    subject_keys: Tensor
    # The words' keys for the pointers, and their keys and values for each decoder layer.
    pointer_keys: Tensor
    layers: list[Tensor]


class States(NamedTuple):
    # [batch, steps, width]
    vectors: Tensor
    # [batch, steps, words]: how much of each word is left to explain.
    left: Tensor
    # [layers, batch, steps so far, 2 * width]
    past_key_values: Tensor


class Attention(nn.Module):
    """The caller applies `norm` and `key_value`, so that it can keep their results."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)

    def forward(self, x: Tensor, key_values: Tensor, is_hidden: Tensor) -> Tensor:
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(x), *key_values.chunk(2, -1))
        )
        # For texts this short, the fused kernel's backward pass is ten times as slow on a CPU.
        weights = (query @ key.mT * key.shape[-1] ** -0.5).masked_fill(is_hidden, -torch.inf).softmax(-1)
        return self.out((weights @ value).transpose(1, 2).flatten(2))


def _feed_forward(width: int) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.GELU(), nn.Linear(3 * width, width)
    )


class SemanticParser(nn.Module):
    """Aligns a question's words with a schema's terms, then scores the actions that build a query.

    An action is a row of numbers: its term, its owner's term, its type, its mention, one that is not read,
    and then one for each of `categories`, starting with its symbol. Most of its score comes from pointers:
    heads attend over the words, and an action gains where those words are aligned with its terms.
    """

    offsets: Tensor
    decoder: Any
    fusion: Any

    def __init__(
        self,
        encoder: nn.Module,
        categories: Sequence[int],
        flags: int,
        features: int,
        roles: int,
        forms: int,
        width: int,
        layers: int = 3,
        heads: int = 4,
        frozen_layers: int = 2,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        self.encoder, self.heads, self.dropout = encoder, heads, dropout
        inner, hidden = self.get_parameter("encoder.embeddings.word_embeddings.weight").shape[1], 64
        self.frozen_layers = frozen_layers = min(
            frozen_layers, len(list(encoder.get_submodule("encoder.layer").children())) - 1
        )
        for name in ("embeddings", *(f"encoder.layer.{layer}" for layer in range(frozen_layers))):
            encoder.get_submodule(name).requires_grad_(False)
        self.input_flags = nn.Embedding(flags, inner, _weight=torch.zeros(flags, inner))
        self.roles = nn.Embedding(roles, inner, _weight=torch.zeros(roles, inner))
        self.term_parts = nn.Sequential(nn.Linear(4 * inner, width), nn.GELU(), nn.Linear(width, inner))
        self.temperature = nn.Parameter(torch.tensor(2.0))
        self.word_gates = nn.Linear(inner, 2 + 16)
        self.term_gates = nn.Embedding(roles, 16)
        self.likeness, self.likeness_out = nn.Linear(2 * features + 2, 16), nn.Linear(16, 1)

        self.to_word, self.to_term = nn.Linear(inner, width), nn.Linear(inner, width)
        self.word_flags, self.word_places = nn.Embedding(flags, width), nn.Embedding(128, width)
        self.fuse = nn.Linear(2 * width + roles + 1, width)
        self.fusion = nn.ModuleList([Attention(width, heads), _feed_forward(width)])
        self.memory_norm = nn.LayerNorm(width)

        self.register_buffer("offsets", torch.tensor([0, *categories[:-1]]).cumsum(0), persistent=False)
        self.action_categories = nn.Embedding(sum(categories), width)
        self.action_parts, self.steps = nn.Linear(4 * width, width), nn.Embedding(64, width)
        self.decoder = nn.ModuleList(
            nn.ModuleList([Attention(width, heads), Attention(width, heads), _feed_forward(width)])
            for _ in range(layers)
        )
        self.left, self.preference = nn.Linear(width + 2, width), nn.Parameter(torch.linspace(0, 1, heads))
        self.state_norm = nn.LayerNorm(width)

        self.pointer_query, self.pointer_key = nn.Linear(width, width), nn.Linear(width, width)
        # Six ways to read a term: as an owner, a root, an attribute, and a relation in each direction.
        self.term_queries, self.mention_query = nn.Linear(width, 6 * 48), nn.Linear(width, width)
        self.term_keys = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 48))
        self.symbols, self.mention_symbols = nn.Linear(width, categories[0]), nn.Linear(width, categories[0])
        self.choice_categories = nn.EmbeddingBag(sum(categories), hidden, mode="sum")
        self.choice_state, self.choice_evidence = (
            nn.Linear(width, hidden),
            nn.Linear(10 * (heads + 4), hidden),
        )
        self.choice_out = nn.Sequential(nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, 1))
        self.polarity = Polarity(inner, forms, features)
        self.subject_query, self.subject_key = nn.Linear(width, 2 * 48), nn.Linear(width, 2 * 48)
        for table in (
            self.word_flags,
            self.word_places,
            self.action_categories,
            self.steps,
            self.choice_categories,
            self.term_gates,
        ):
            nn.init.normal_(table.weight, std=0.1)

    def read(self, packed: Packed) -> Tensor:
        """[groups, inner]: the encoder's mean over each group."""
        x = self.encoder.get_submodule("embeddings")(
            packed.ids, torch.zeros_like(packed.ids), packed.positions
        )
        is_apart = packed.segments[:, None, :, None] != packed.segments[:, None, None, :]
        mask = is_apart.to(torch.bfloat16 if torch.is_autocast_enabled(x.device.type) else x.dtype) * -1e9
        for depth, layer in enumerate(self.encoder.get_submodule("encoder.layer").children()):
            if depth == self.frozen_layers:
                x = self._drop(x) + 4 * self.input_flags(packed.flags)
            x = layer(x, mask)
        x, groups = x.flatten(0, 1).float(), packed.groups.flatten()
        counts = torch.bincount(groups)
        return x.new_zeros(len(counts), x.shape[1]).index_add(0, groups, x) / counts.clamp(min=1)[:, None]

    def encode_terms(self, parts: Tensor, roles: Tensor) -> Tensor:
        """`parts` [terms, 4, inner] are frozen embeddings of the name, the gloss, and the name's ends."""
        return (
            4 * (parts[:, 0] + parts[:, 1])
            + self.term_parts(self._drop(16 * parts.flatten(1)))
            + self.roles(roles)
        )

    def remember(
        self,
        vectors: Tensor,
        terms: Tensor,
        roles: Tensor,
        forms: Tensor,
        nearby: Tensor,
        batch: QuestionBatch,
    ) -> Memory:
        """`vectors` come from `read`. The first two terms are "no term" and "a missing one".

        `nearby` [terms, 2 * types] marks the terms at each type, and then those a hop further.
        """
        words, mask = vectors[batch.groups], batch.groups > 0
        cosines = F.normalize(words, dim=-1) @ F.normalize(terms, dim=-1).T
        gates = self.word_gates(words)
        # Each word also sees how its neighbours fit the term.
        padded = F.pad(batch.likeness, (0, 0, 0, 0, 1, 1))
        beside = torch.maximum(padded[:, 2:], padded[:, :-2])
        features = torch.cat([batch.likeness, beside, cosines[..., None], batch.links[..., None]], -1)
        hidden = self.likeness(features) + gates[:, :, None, 2:] + self.term_gates(roles)
        logits = cosines * self.temperature.exp() + 4 * self.likeness_out(hidden.relu())[..., 0]
        alignment = torch.cat([4 * gates[..., :2], logits[..., 2:]], -1).float().log_softmax(-1)
        polarity = self.polarity(self._drop(words), self._drop(terms), forms, batch.likeness)

        shares, terms = alignment.exp(), F.dropout(self.to_term(terms), 2 * self.dropout, self.training)
        by_role = shares @ F.one_hot(roles, self.roles.num_embeddings).float()
        x = (
            self.to_word(self._drop(words))
            + self.word_flags(batch.flags)
            + self.word_places.weight[: words.shape[1]]
        )
        x = x + self.fuse(torch.cat([shares @ terms, batch.links @ terms, by_role, shares[..., :1]], -1))
        attention, feed_forward = self.fusion
        normed = attention.norm(x)
        x = x + self._drop(attention(normed, attention.key_value(normed), ~mask[:, None, None]))
        x = self.memory_norm(x + self._drop(feed_forward(x)))

        in_mention, kept = (
            (batch.mentions > 0).float(),
            torch.maximum(shares, batch.is_spelt / 2) * mask[..., None],
        )
        targets = torch.cat([kept, kept @ nearby, in_mention.mT], -1).float()
        return Memory(
            x,
            mask,
            batch.is_marked,
            terms,
            self.term_keys(terms),
            alignment,
            batch.is_spelt,
            (shares / shares.sum(1, keepdim=True).clamp(min=0.5)).mT @ x,
            batch.mentions @ x,
            in_mention,
            targets,
            torch.stack([targets.amax(1), targets.sum(1) / 2], -1),
            polarity,
            self.subject_key(x).unflatten(-1, (2, -1)),
            self.pointer_key(x).unflatten(-1, (self.heads, -1)),
            [across.key_value(x) for _, across, _ in self.decoder],
        )

    def states(self, memory: Memory, history: Tensor, past_key_values: Tensor | None = None) -> States:
        """The states after the actions `history`: [batch, steps, columns], whose first is all zeros.

        `memory` has the same batch size, or one of 1. The steps in `past_key_values` are left out.
        """
        done = 0 if past_key_values is None else past_key_values.shape[2]
        left, new = self._left(memory, history)[:, done:], history[:, done:]
        rows = torch.arange(len(history), device=history.device)[:, None] % len(memory.words)
        term, owner, mention = new[..., 0], new[..., 1], new[..., 3]
        parts = [
            memory.terms[owner],
            memory.said[rows, term],
            memory.said[rows, owner],
            memory.mentions[rows, mention],
        ]
        x = self.action_parts(torch.cat(parts, -1)) + self.steps.weight[done : history.shape[1]]
        x = x + self.action_categories(new[..., 5:] + self.offsets).sum(-2)
        totals = torch.stack([left.sum(-1) / 2, left.amax(-1)], -1)
        x = x + self.left(torch.cat([left @ memory.words / (1 + totals[..., :1]), totals], -1))

        is_later = history.new_ones(new.shape[1], history.shape[1], dtype=torch.bool).triu(done + 1)
        is_padding, kept = ~memory.mask[:, None, None], []
        for depth, (own, across, feed_forward) in enumerate(self.decoder):
            key_values = own.key_value(normed := own.norm(x))
            kept.append(
                key_values if past_key_values is None else torch.cat([past_key_values[depth], key_values], 1)
            )
            x = x + self._drop(own(normed, kept[-1], is_later))
            x = x + self._drop(across(across.norm(x), memory.layers[depth], is_padding))
            x = x + self._drop(feed_forward(x))
        return States(self.state_norm(x), left, torch.stack(kept))

    def _left(self, memory: Memory, history: Tensor) -> Tensor:
        """A word is left to explain as far as its term or its mention is one that no action has used."""
        uses = F.one_hot(history[..., :2], len(memory.terms)).sum(2).cumsum(1)
        is_unused = (uses[..., 2:] == 0).float()
        unused = is_unused @ (memory.alignment[..., 2:].exp() * memory.mask[..., None]).mT
        # Where several terms have a word in their names, any of them explains it.
        unused = unused * (1 - 0.8 * ((1 - is_unused) @ memory.is_spelt[..., 2:].mT).clamp(max=1))
        taken = F.one_hot(history[..., 3], memory.in_mention.shape[1]).cumsum(1).float() @ memory.in_mention
        return torch.maximum(unused.float(), memory.is_marked[:, None]) * (1 - taken.clamp(max=1))

    def forward(
        self,
        memory: Memory,
        at_steps: States,
        choices: Tensor,
        batch: Tensor,
        step: Tensor,
        ways: Tensor,
        signs: Tensor,
    ) -> Tensor:
        """The logit of each of `choices` [choices, columns], which is open at `at_steps[batch, step]`.

        `ways` gives, for each symbol, which of the six term queries reads its term. `signs` is 1 or
        -1 for a hop, out or in, whose direction only the words can tell.
        """
        term, owner, types, mention, _, symbol = choices[:, :6].unbind(1)
        states, at, mentions = at_steps.vectors, batch * at_steps.vectors.shape[1] + step, memory.mentions
        first_type, first_mention = len(memory.terms), memory.targets.shape[2] - mentions.shape[1]
        further = (first_type + first_mention) // 2
        places = torch.stack([term, owner, first_type + types, further + types, first_mention + mention], 1)
        pointed = torch.einsum("bshw,bwn->bsnh", self._pointers(memory, at_steps), memory.targets)
        parts = (
            _pick(pointed.flatten(0, 1), at[:, None], places),
            _pick(memory.anywhere, batch[:, None], places),
        )
        evidence = torch.cat(parts, -1).flatten(1)
        hidden = (
            self.choice_evidence(torch.cat([evidence, (evidence + _EPSILON).log() / 4], 1))
            + self.choice_categories(choices[:, 5:] + self.offsets)
            + _pick(self.choice_state(states), batch, step)
        )

        readings = (self.term_queries(states).unflatten(-1, (6, -1)) @ memory.term_keys.T / 7).flatten(0, 2)
        named = self.mention_query(states) @ mentions.mT / mentions.shape[-1] ** 0.5
        direct = (
            _pick(readings, 6 * at + ways[symbol], term).float()
            + _pick(readings, 6 * at, owner)
            + _pick(named.flatten(0, 1), at, mention)
            + _pick(self.symbols(states).flatten(0, 1), at, symbol)
            + _pick(self.mention_symbols(mentions).flatten(0, 1), batch * mentions.shape[1] + mention, symbol)
        )
        outward = _pick(self.directions(memory, at_steps).flatten(0, 1), at, term)
        return (
            2 * self.choice_out(hidden)[:, 0].float() + direct + F.logsigmoid(signs * outward) + math.log(2)
        )

    def directions(self, memory: Memory, states: States) -> Tensor:
        """[batch, steps, terms]: the log-odds that a hop along a relation would go out from the current node.

        It does if the node is the subject of a word that runs the same way as the relation's name.
        """
        query = self.subject_query(states.vectors).unflatten(-1, (2, -1))
        logits, is_subject = torch.einsum("bshd,bwhd->hbsw", query, memory.subject_keys).float() / 7
        weights = logits.masked_fill(~memory.mask[:, None], -torch.inf).softmax(-1)
        shares = memory.targets[..., : len(memory.terms)]
        signed = (weights * (is_subject + 0.5).tanh()) @ (shares * memory.polarity.tanh())
        return _MAX_LOG_ODDS * signed.float() / ((weights @ shares).float() + _EPSILON)

    def _pointers(self, memory: Memory, states: States) -> Tensor:
        """[batch, steps, heads + 2, words]. The last two are all words that are left, and the first."""
        query, left = (
            self.pointer_query(states.vectors).unflatten(-1, (self.heads, -1)),
            states.left[:, :, None],
        )
        logits = torch.einsum("bshd,bwhd->bshw", query, memory.pointer_keys).float() / query.shape[-1] ** 0.5
        logits = logits + self.preference[:, None] * (left + 0.05).log()
        first = left * (1 - left.detach().cumsum(-1) + left.detach()).clamp(min=0)
        return torch.cat(
            [logits.masked_fill(~memory.mask[:, None, None], -torch.inf).softmax(-1), left, first], 2
        )

    def _drop(self, x: Tensor) -> Tensor:
        """One mask serves all steps or words of a question, since drawing masks is slow."""
        if not self.training:
            return x
        return x * F.dropout(x.new_ones(len(x), *[1] * (x.ndim - 2), x.shape[-1]), self.dropout)


def _pick(table: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """`table[rows, columns]`, with a backward pass that is several times as fast on a CPU."""
    places = rows * table.shape[1] + columns
    return table.flatten(0, 1).index_select(0, places.flatten()).unflatten(0, places.shape)
