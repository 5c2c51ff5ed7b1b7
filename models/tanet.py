"""TAnet, and BAMnet (Chen et al. 2019), which is TAnet without temporal attention."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch_geometric.utils import scatter, softmax, to_dense_batch

from models.temporal_attention import TemporalAttention

if TYPE_CHECKING:
    from torch_geometric.data import Batch

PHRASE_WORDS = 4
_ASPECTS = 3


class Reading(NamedTuple):
    facts: Tensor  # [facts]
    # Also trained: question word against type, and the scores before and after two-way attention.
    stages: list[Tensor]
    temporal_attention: Tensor | None  # [examples, words, tense words]


class _Aspect(NamedTuple):
    """Facts share few distinct types, paths and contexts, so each is encoded once."""

    keys: Tensor  # [distinct, width]
    values: Tensor
    of_fact: Tensor  # [facts]


class SequenceEncoder(nn.Module):
    """A BiLSTM that gives each word's state and the two final states."""

    def __init__(self, input_width: int, width: int, dropout: float) -> None:
        super().__init__()
        self.lstm = nn.LSTM(input_width, width // 2, bidirectional=True, batch_first=True)
        self.dropout = nn.Dropout(dropout)

    def forward(self, vectors: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        packed = pack_padded_sequence(
            vectors, lengths.clamp(min=1).cpu(), batch_first=True, enforce_sorted=False
        )
        states, (final, _) = self.lstm(packed)
        states, _ = pad_packed_sequence(states, batch_first=True, total_length=vectors.size(1))
        return self.dropout(states), self.dropout(torch.cat([final[0], final[1]], dim=1))


class AdditiveAttention(nn.Module):
    """softmax(w . tanh(W_1 query + W_2 key)) over each example's facts."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_query, self.from_key = nn.Linear(width, width, bias=False), nn.Linear(width, width)
        self.score = nn.Linear(width, 1, bias=False)

    def forward(self, queries: Tensor, keys: Tensor, example: Tensor, counts: Tensor | None = None) -> Tensor:
        """A key with a count of n stands for n equal ones."""
        joint = torch.tanh(self.from_query(queries).index_select(0, example) + self.from_key(keys))
        scores = self.score(joint).squeeze(1)
        return softmax(scores if counts is None else scores + counts.log(), example, num_nodes=len(queries))


class TAnet(nn.Module):
    """Word 0 is padding. `docs/open-questions.md` says how the paper's equations are read."""

    has_temporal_attention = True
    relation_words: Tensor
    type_words: Tensor
    tense_words: Tensor

    def __init__(
        self,
        *,
        words: int,
        word_width: int,
        relations: int,
        types: int,
        tenses: int,
        width: int,
        word_dropout: float,
        question_dropout: float,
        answer_dropout: float,
    ) -> None:
        super().__init__()
        self.register_buffer("relation_words", torch.zeros(relations, PHRASE_WORDS, dtype=torch.long))
        self.register_buffer("type_words", torch.zeros(types, PHRASE_WORDS, dtype=torch.long))
        self.register_buffer("tense_words", torch.zeros(tenses, dtype=torch.long))
        self.words = nn.Embedding(words, word_width, padding_idx=0)
        self.word_dropout = nn.Dropout(word_dropout)
        self.question = SequenceEncoder(word_width, width, question_dropout)
        self.type_reader, self.path_reader, self.context_reader = (
            SequenceEncoder(word_width, width, answer_dropout) for _ in range(_ASPECTS)
        )
        self.relations = nn.Embedding(2 * relations + 1, width, padding_idx=0)
        # Most relations are rare in training, and a large random vector would drown their words.
        nn.init.normal_(self.relations.weight[1:], std=0.02)
        self.memory = nn.ModuleList(
            nn.Linear(size, 2 * width, bias=False) for size in (width, 2 * width, width)
        )
        self.self_attended = SequenceEncoder(2 * width, width, question_dropout)
        self.summaries = nn.ModuleList(AdditiveAttention(width) for _ in range(_ASPECTS))
        self.hop = AdditiveAttention(width)
        self.update = nn.GRUCell(width, width)
        self.norm = nn.BatchNorm1d(width)
        self.asked_type = nn.Linear(word_width, width, bias=False)
        # Last, so that with one seed both models start from the same shared weights.
        self.temporal = TemporalAttention(width) if self.has_temporal_attention else None

    def forward(self, batch: "Batch") -> Reading:
        """Beside the facts, `batch` has `words` [examples, longest] and each one's `question_word`."""
        example, padding = batch.fact_example, batch.words == 0
        count, longest = batch.words.shape
        lengths = (~padding).sum(1)

        def per_fact(values: Tensor) -> Tensor:
            return values.index_select(0, example)

        def per_example(values: Tensor) -> Tensor:
            return scatter(values, example, dim_size=count)

        # Input (3.1) and temporal attention (3.3).
        words, _ = self.question(self._embed_question(batch), lengths)  # [examples, longest, width]
        temporal, temporal_attention = self._temporal(words, padding)
        words = words + temporal

        # Memory (3.2).
        aspects = self._memory(batch)
        keys = torch.stack([aspect.keys.index_select(0, aspect.of_fact) for aspect in aspects], dim=1)
        by_aspect = [aspect.values.index_select(0, aspect.of_fact) for aspect in aspects]
        values = by_aspect[0] + by_aspect[1] + by_aspect[2]

        # Eq. 4 and 5: the weight of each word, in the light of the memory.
        among_words = (words @ words.mT).masked_fill(padding.unsqueeze(1), -torch.inf).softmax(2)
        _, gist = self.self_attended(torch.cat([among_words @ words, words], dim=2), lengths)
        summary = torch.stack(
            [_summarise(*pair, gist, example) for pair in zip(self.summaries, aspects, strict=True)], dim=2
        )
        word_weight = (
            (words @ summary).amax(2).masked_fill(padding, -torch.inf).softmax(1)
        )  # [examples, longest]

        # Eq. 6: the weight of each aspect of a fact.
        affinity = torch.stack([_affinity(aspect, words, example) for aspect in aspects], dim=1)
        affinity = affinity.masked_fill(per_fact(padding).unsqueeze(1), -1e4)  # [facts, 3, longest]
        key = (affinity.amax(2).softmax(1).unsqueeze(2) * keys).sum(1)
        before = (key * per_fact((word_weight.unsqueeze(2) * words).sum(1))).sum(1)

        # Eq. 7 and 8: question and memory enhance each other.
        affinity = affinity.amax(1)
        over_facts = softmax(affinity, example, num_nodes=count)  # [facts, longest]
        recalled = _weighted_sums(over_facts, values, example, count)
        words = words + word_weight.unsqueeze(2) * recalled + temporal
        question = (word_weight.unsqueeze(2) * words).sum(1)
        places = example.unsqueeze(1) * longest + torch.arange(longest, device=example.device)
        attended = F.embedding_bag(
            places, words.flatten(0, 1), per_sample_weights=affinity.softmax(1), mode="sum"
        )
        key = key + (over_facts * per_fact(word_weight)).sum(1, keepdim=True) * attended
        after = (key * per_fact(question)).sum(1)

        # Generalisation (3.5) and answer (3.6).
        read = per_example(self.hop(question, key, example).unsqueeze(1) * values)
        question = self._normalise(question + self.update(read, question))
        by_type = (keys[:, 0] * per_fact(self.asked_type(self.words(batch.question_word)))).sum(1)
        return Reading((key * per_fact(question)).sum(1), [by_type, before, after], temporal_attention)

    def loss(self, reading: Reading, batch: "Batch") -> Tensor:
        """The hinge, with margin 1, of each right fact against each wrong one; a mean for each example."""
        scores = torch.stack([reading.facts, *reading.stages], dim=1)
        scores, present = to_dense_batch(scores, batch.fact_example)
        right, _ = to_dense_batch(batch.right[batch.fact_answer], batch.fact_example)
        pairs = right.unsqueeze(2) & (present & ~right).unsqueeze(1)
        hinges = (1 - scores.unsqueeze(2) + scores.unsqueeze(1)).relu().mean(3)
        return ((hinges * pairs).sum((1, 2)) / pairs.sum((1, 2)).clamp(min=1)).sum()

    def _embed(self, words: Tensor) -> Tensor:
        return self.word_dropout(self.words(words))

    def _embed_question(self, batch: "Batch") -> Tensor:
        """The topic's mention becomes a tag for its type."""
        type_words = self.type_words[batch.topic_types].flatten(1)
        tag = self.words(type_words).sum(1) / (type_words > 0).sum(1, keepdim=True).clamp(min=1)
        is_topic = torch.arange(batch.words.size(1), device=tag.device) == batch.topic_word.unsqueeze(1)
        return self.word_dropout(self.words(batch.words) + is_topic.unsqueeze(2) * tag.unsqueeze(1))

    def _temporal(self, words: Tensor, padding: Tensor) -> tuple[Tensor, Tensor | None]:
        if self.temporal is None:
            return torch.zeros_like(words), None
        _, tenses = self.question(
            self._embed(self.tense_words.unsqueeze(1)), torch.ones_like(self.tense_words)
        )
        temporal, attention = self.temporal(words, tenses)
        return temporal.masked_fill(padding.unsqueeze(2), 0), attention

    def _memory(self, batch: "Batch") -> list[_Aspect]:
        digits = len(self.type_words) ** torch.arange(batch.answer_types.size(1), device=batch.words.device)
        kinds, type_of = torch.unique(
            (batch.answer_types * digits).sum(1)[batch.fact_answer], return_inverse=True
        )
        types = kinds.unsqueeze(1) // digits % len(self.type_words)

        span = self.relations.num_embeddings
        codes = (batch.paths + 1)[batch.fact_path]
        paths, path_of = torch.unique(codes[:, 0] * span + codes[:, 1], return_inverse=True)
        hops = torch.stack([paths // span, paths % span], dim=1)
        path_words = (self.relation_words[(hops - 1).clamp(min=0) // 2] * (hops > 0).unsqueeze(2)).flatten(1)
        mean_relation = self.relations(hops).sum(1) / (hops > 0).sum(1, keepdim=True)

        # The context is cut to the words that it shares with the question.
        bits, bits_of = torch.unique(batch.matches[:, 0], return_inverse=True)
        contexts, context_of = torch.unique(batch.fact_example * len(bits) + bits_of, return_inverse=True)
        places = torch.arange(batch.words.size(1), device=bits.device)
        shared = batch.words[contexts // len(bits)] * (
            (bits[contexts % len(bits)].unsqueeze(1) >> places) & 1
        )

        encoded = (
            self._phrases(self.type_reader, self.type_words[types].flatten(1)),
            torch.cat([self._phrases(self.path_reader, path_words), mean_relation], dim=1),
            self._phrases(self.context_reader, shared),
        )
        return [
            _Aspect(*memory(vectors).chunk(2, dim=1), of_fact)  # type: ignore[call-arg]
            for memory, vectors, of_fact in zip(
                self.memory, encoded, (type_of, path_of, context_of), strict=True
            )
        ]

    def _phrases(self, encoder: SequenceEncoder, words: Tensor) -> Tensor:
        """Padding may stand anywhere in `words`. An empty phrase is zeros."""
        lengths = (words > 0).sum(1)
        words = words.gather(1, (words == 0).byte().argsort(dim=1, stable=True))[
            :, : max(int(lengths.max()), 1)
        ]
        return encoder(self._embed(words), lengths)[1] * (lengths > 0).unsqueeze(1)

    def _normalise(self, questions: Tensor) -> Tensor:
        # One question alone has no variance, so it is normalised as at test time.
        return self.norm.train(self.training and len(questions) > 1)(questions)


class BAMnet(TAnet):
    has_temporal_attention = False


def _summarise(attention: nn.Module, aspect: _Aspect, gist: Tensor, example: Tensor) -> Tensor:
    """Eq. 5, for each example's distinct keys."""
    pairs, counts = torch.unique(example * len(aspect.keys) + aspect.of_fact, return_counts=True)
    owner, row = pairs // len(aspect.keys), pairs % len(aspect.keys)
    weights = attention(gist, aspect.keys.index_select(0, row), owner, counts)
    return scatter(weights.unsqueeze(1) * aspect.values.index_select(0, row), owner, dim_size=len(gist))


def _affinity(aspect: _Aspect, words: Tensor, example: Tensor) -> Tensor:
    """[facts, longest]: each fact's key times each word of its question."""
    table = (aspect.keys @ words.flatten(0, 1).T).view(-1, words.size(1))
    return table.index_select(0, aspect.of_fact * len(words) + example)


def _weighted_sums(weights: Tensor, values: Tensor, example: Tensor, count: int) -> Tensor:
    """[examples, longest, width], from weights [facts, longest] and values [facts, width]."""
    sizes = torch.bincount(example, minlength=count).tolist()
    return torch.stack(
        [some.T @ rows for some, rows in zip(weights.split(sizes), values.split(sizes), strict=True)]
    )
