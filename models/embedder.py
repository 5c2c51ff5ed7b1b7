"""Frozen sentence embeddings: the entities' features, and the default measure of relevance."""

import copy
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import torch
from cachetools import LRUCache
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Transformer

from models.device import mixed_precision
from models.errors import NO_CODE_OR_KERNELS, loading
from models.memory import Backoff, must_fit
from models.products import quick_products
from models.prompts import Prompts, choose_prompts, read_model_file
from models.text_encoder import group_by_length, is_causal, tail_tokenizer

_CACHE_BYTES = 256 * 2**20
_TOKENS_PER_CALL = {"cpu": 1024, "cuda": 65_536}
_LIBRARY_BATCH_SIZE = {"cpu": 32, "cuda": 256}
# A document, or a query wrapped in a tuple, since the two may get different prompts.
_Key = str | tuple[str]


class Query(str):
    """A text to search with. Some embedders give it another prompt than a plain `str`, a document."""

    __slots__ = ()


class Embedder:
    """A sentence embedder with an LRU cache of fixed size.

    Without `prompts` it ignores those that the embedder declares, for a model that was trained so.
    """

    def __init__(self, name: str, device: torch.device, *, prompts: bool = True) -> None:
        with loading(name), must_fit(f"the model {name}"):
            settings = {"dtype": torch.float32, **NO_CODE_OR_KERNELS}
            self._model = model = SentenceTransformer(name, device=str(device), model_kwargs=settings).eval()
            transformer = model[0] if isinstance(model[0], Transformer) else None
            self._prompts = Prompts()
            if prompts:
                if transformer and not read_model_file(name, "modules.json") and is_causal(transformer.model):
                    raise ValueError(
                        "it is a decoder-only language model, which was not trained to embed texts. "
                        "Name a sentence-transformers model or a BERT-style encoder."
                    )
                self._prompts = choose_prompts(name, model.prompts, model.default_prompt_name)
        # Token ids go straight to a transformer that needs nothing else: twice as fast as `encode`.
        self._is_plain = transformer is not None and (
            not prompts or not (any(self._prompts) or model.truncate_dim or model.supports("message"))
        )
        self._tokenizer = None
        if transformer:
            room = model.max_seq_length or 512
            if prompt := max(self._prompts, key=len):
                room -= len(model.tokenizer.tokenize(prompt))
            # The library sets its own truncation on the tokenizer that it uses.
            tokenizer = model.tokenizer if self._is_plain else copy.deepcopy(model.tokenizer)
            self._tokenizer = tail_tokenizer(tokenizer, room)
        self._backoff = (
            Backoff(_TOKENS_PER_CALL[device.type], "tokens", "text")
            if self._is_plain
            else Backoff(_LIBRARY_BATCH_SIZE[device.type], "texts", "text")
        )
        self.width: int = model.get_embedding_dimension() or 0
        self._cache: LRUCache[_Key, np.ndarray] = LRUCache(_CACHE_BYTES // (2 * self.width + 400))

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors [texts, width] in float16."""
        keys: Sequence[_Key] = texts
        if not self._is_plain:
            keys = [(text,) if isinstance(text, Query) else text for text in texts]
        found = {key: self._cache.get(key) for key in dict.fromkeys(keys)}
        new = [key for key, vector in found.items() if vector is None]
        documents = [key for key in new if isinstance(key, str)]
        queries = [key for key in new if isinstance(key, tuple)]
        vectors = self._embed_texts(documents) if self._is_plain else self._encode(documents, is_query=False)
        vectors += self._encode([text for (text,) in queries], is_query=True)
        embedded: list[_Key] = [*documents, *queries]
        for key, vector in zip(embedded, vectors, strict=True):
            found[key] = self._cache[key] = vector
        return np.array([found[key] for key in keys], np.float16).reshape(len(texts), self.width)

    def preload(self, vectors: Iterable[tuple[str, np.ndarray]]) -> None:
        self._cache.update(vectors)

    def _encode(self, texts: list[str], *, is_query: bool) -> list[np.ndarray]:
        """Embed through sentence-transformers, which handles every kind of embedder."""
        if not texts:
            return []
        encode = self._model.encode_query if is_query else self._model.encode_document
        prompt, tails = self._prompts.query if is_query else self._prompts.document, self._tails(texts)

        def attempt(size: int) -> np.ndarray:
            with mixed_precision(self._model.device):
                return encode(tails, prompt=prompt, batch_size=size, show_progress_bar=False)

        return list(map(np.copy, _unit_vectors(torch.from_numpy(self._backoff.run(attempt, len(texts))))))

    def _tails(self, texts: list[str]) -> list[str]:
        """As much of each text's end as fits after the prompt. The library would keep its start."""
        if self._tokenizer is None:
            return list(map(str, texts))
        return [
            text[encoding.offsets[encoding.sequence_ids.index(0)][0] if encoding.overflowing else 0 :]
            for text, encoding in zip(texts, self._tokenizer.encode_batch(texts), strict=True)
        ]

    def _embed_texts(self, texts: list[str]) -> list[np.ndarray]:
        if not texts:
            return []
        assert self._tokenizer
        sequences = [tuple(encoding.ids) for encoding in self._tokenizer.encode_batch_fast(texts)]
        # "Water" and "water" are one sequence to an uncased model.
        distinct = [sequence for sequence in dict.fromkeys(sequences) if sequence]
        vectors: dict[tuple[int, ...], np.ndarray] = {(): np.zeros(self.width, np.float16)}
        lengths = np.array([len(sequence) for sequence in distinct])
        for group in group_by_length(lengths, self._model.device.type):
            together = [distinct[number] for number in group]
            embed = partial(self._embed_in_batches, together)
            found = self._backoff.run(embed, len(group), int(lengths[group].max()))
            vectors.update(zip(together, map(np.copy, found), strict=True))
        return [vectors[sequence] for sequence in sequences]

    def _embed_in_batches(self, sequences: list[tuple[int, ...]], size: int) -> np.ndarray:
        starts = range(0, len(sequences), size)
        return np.concatenate([self._embed(sequences[start : start + size]) for start in starts])

    @torch.inference_mode()
    def _embed(self, sequences: list[tuple[int, ...]]) -> np.ndarray:
        longest = max(map(len, sequences))
        padding = (self._model.tokenizer.pad_token_id or 0,)
        ids = torch.tensor([sequence + padding * (longest - len(sequence)) for sequence in sequences])
        mask = torch.arange(longest) < torch.tensor([len(sequence) for sequence in sequences]).unsqueeze(1)
        device = self._model.device
        with mixed_precision(device), quick_products(device):
            features = self._model({"input_ids": ids.to(device), "attention_mask": mask.long().to(device)})
        return _unit_vectors(features["sentence_embedding"])


def _unit_vectors(vectors: torch.Tensor) -> np.ndarray:
    return torch.nn.functional.normalize(vectors.float()).half().cpu().numpy()
