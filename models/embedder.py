"""Frozen sentence embeddings: the entities' features, and the default measure of relevance."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from cachetools import LRUCache
from sentence_transformers import SentenceTransformer

from models.device import mixed_precision
from models.errors import NO_CODE, loading
from models.text_encoder import group_by_length, tail_tokenizer

_CACHE_BYTES = 256 * 2**20
_TOKENS_A_CALL = {"cpu": 1024, "cuda": 65_536}


class Embedder:
    """Embeds a text once and remembers it, within a fixed amount of memory."""

    def __init__(self, name: str, device: torch.device) -> None:
        with loading(name):
            settings = {"dtype": torch.float32, **NO_CODE}
            self._model = SentenceTransformer(name, device=str(device), model_kwargs=settings)
        self._model.eval()
        self._tokenizer = tail_tokenizer(self._model.tokenizer, self._model.max_seq_length or 512)
        self.width: int = self._model.get_embedding_dimension() or 0
        self._known: LRUCache[str, np.ndarray] = LRUCache(_CACHE_BYTES // (2 * self.width + 400))

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors [texts, width] in float16."""
        found = {text: self._known.get(text) for text in dict.fromkeys(texts)}
        new = [text for text, vector in found.items() if vector is None]
        for text, vector in zip(new, self._embed_texts(new), strict=True):
            found[text] = self._known[text] = vector
        return np.array([found[text] for text in texts], np.float16).reshape(len(texts), self.width)

    def remember(self, vectors: Iterable[tuple[str, np.ndarray]]) -> None:
        self._known.update(vectors)

    def _embed_texts(self, texts: list[str]) -> list[np.ndarray]:
        if not texts:
            return []
        sequences = [tuple(encoding.ids) for encoding in self._tokenizer.encode_batch_fast(texts)]
        # "Water" and "water" are one sequence to an uncased model.
        distinct = list(dict.fromkeys(sequences))
        vectors: dict[tuple[int, ...], np.ndarray] = {}
        for call in self._calls(np.array([len(sequence) for sequence in distinct])):
            together = [distinct[number] for number in call]
            vectors.update(zip(together, map(np.copy, self._embed(together)), strict=True))
        return [vectors[sequence] for sequence in sequences]

    def _calls(self, lengths: np.ndarray) -> list[np.ndarray]:
        device = self._model.device.type
        return [
            call
            for group in group_by_length(lengths, device)
            for call in np.array_split(group, -(-lengths[group].sum() // _TOKENS_A_CALL[device]))
            if len(call)
        ]

    @torch.inference_mode()
    def _embed(self, sequences: list[tuple[int, ...]]) -> np.ndarray:
        longest = max(map(len, sequences))
        padding = (self._model.tokenizer.pad_token_id or 0,)
        ids = torch.tensor([sequence + padding * (longest - len(sequence)) for sequence in sequences])
        mask = torch.arange(longest) < torch.tensor([len(sequence) for sequence in sequences]).unsqueeze(1)
        device = self._model.device
        with mixed_precision(device):
            features = self._model({"input_ids": ids.to(device), "attention_mask": mask.long().to(device)})
        return torch.nn.functional.normalize(features["sentence_embedding"].float()).half().cpu().numpy()
