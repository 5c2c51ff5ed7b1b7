"""A Hugging Face encoder that turns `Tokens` into one vector for each question and choice."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers.initialization import no_init_weights
from transformers.utils import cached_file

from models.context_tokens import SHARED, ContextTokenizer, Layout, Pooling, Tokens
from models.errors import NO_CODE, NO_CODE_OR_KERNELS, loading

# One more call to the encoder costs about as much as this many tokens of padding.
_CALL_COST = {"cpu": 48, "cuda": 6000}
_LINEAR = (nn.Linear, transformers.Conv1D)
DECODER_ONLY = "decoder-only model, whose tokens cannot see those after them"


class Bucket(NamedTuple):
    """Sequences of about one length. Each is [sequences, tokens]."""

    input_ids: Tensor
    mask: Tensor
    segments: Tensor


class TextEncoder(nn.Module):
    auto_class: Any = transformers.AutoModel

    def __init__(
        self, transformer: transformers.PreTrainedModel, tokenizer: transformers.PreTrainedTokenizerBase
    ) -> None:
        super().__init__()
        self.transformer, self.tokenizer = transformer, tokenizer
        self.width: int = transformer.config.hidden_size
        self._has_segments = getattr(transformer.config, "type_vocab_size", 0) > 1

    @classmethod
    def pretrained(cls, name: str) -> Self:
        with loading(name):
            if read_config(name).is_encoder_decoder and cls is TextEncoder:
                raise ValueError(
                    "it has a decoder, which serves multiple choice only. Name a BERT-style encoder."
                )
            transformer, loaded = cls.auto_class.from_pretrained(
                name, dtype=torch.float32, output_loading_info=True, **NO_CODE_OR_KERNELS
            )
            # The library draws what is missing at random. Only BERT's pooler is never used here.
            if missing := sorted(key for key in loaded["missing_keys"] if "pooler" not in key):
                raise ValueError(f"its files lack {len(missing)} of its weights, such as {missing[0]}.")
            if is_causal(transformer):
                raise ValueError(
                    f"it is a {DECODER_ONLY}. Name a BERT-style encoder, or Flan-T5 for multiple choice."
                )
            return cls(transformer, transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False))

    @classmethod
    def from_config(cls, folder: Path) -> Self:
        """Rebuild the encoder that `save_config` saved. Its weights are still to be loaded."""
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        with no_init_weights():
            transformer = cls.auto_class.from_config(config, dtype=torch.float32, **NO_CODE)
        transformer.tie_weights()
        return cls(transformer, tokenizer)

    def save_config(self, folder: Path) -> None:
        self.transformer.config.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def context_tokenizer(self, layout: Layout, pooling: Pooling, max_tokens: int) -> ContextTokenizer:
        return ContextTokenizer(self.tokenizer, layout, pooling, max_tokens)

    def freeze(self, frozen_layers: int, lora_rank: int = 0, train_embeddings: bool = True) -> None:
        """Freeze the first layers. With a rank, train only LoRA updates (Hu et al. 2021) of the rest."""
        self.transformer.get_input_embeddings().requires_grad_(train_embeddings)

        def is_frozen(name: str) -> bool:
            layer = re.search(r"\.(\d+)\.", name)
            return not name.startswith("decoder.") and (int(layer[1]) if layer else 0) < frozen_layers

        if lora_rank:
            from peft import LoraConfig, inject_adapter_in_model

            linear = (name for name, module in self.transformer.named_modules() if type(module) in _LINEAR)
            targets = [name for name in linear if not is_frozen(name)]
            with loading(str(self.transformer.name_or_path)):
                if not targets:
                    raise ValueError(
                        f"it has no layer to train after the first {frozen_layers}, which are frozen."
                    )
                settings = LoraConfig(r=lora_rank, lora_alpha=2 * lora_rank, target_modules=targets)
                inject_adapter_in_model(settings, self.transformer)
        for name, parameter in self.transformer.named_parameters():
            if is_frozen(name):
                parameter.requires_grad_(False)

    def forward(self, tokens: Tokens) -> Tensor:
        """[tokens.vectors, width]. Sequences are bucketed by length, to pad little."""
        device = self.transformer.device
        sequence = np.repeat(np.arange(len(tokens.lengths)), tokens.lengths)
        # Slots to sum tokens in: one per vector, one per sequence for shared tokens, and one to discard.
        discard = tokens.vectors + len(tokens.lengths)
        owned = tokens.pool_index >= 0
        slots = np.select(
            [owned, tokens.pool_index == SHARED], [tokens.pool_index, tokens.vectors + sequence], discard
        )
        # A vector that owns no token adds only itself, and stays zero.
        shared_slots = np.arange(tokens.vectors)
        shared_slots[tokens.pool_index[owned]] = tokens.vectors + sequence[owned]

        starts = tokens.lengths.cumsum() - tokens.lengths
        buckets, bucket_slots = [], []
        for group in group_by_length(tokens.lengths, device.type):
            positions = np.arange(tokens.lengths[group].max())
            real = positions < tokens.lengths[group, None]
            at = np.where(real, starts[group, None] + positions, 0)
            ids = np.where(real, tokens.ids[at], self.tokenizer.pad_token_id or 0)
            columns = np.stack([ids, real, tokens.segments[at], np.where(real, slots[at], discard)])
            *bucket, slot = self._on_device(columns)
            buckets.append(Bucket(*bucket))
            bucket_slots.append(slot)
        sums = torch.zeros(discard + 1, self.width, device=device)
        for slot, hidden in zip(bucket_slots, self._token_vectors(buckets), strict=True):
            sums = sums.index_add(0, slot.flatten(), hidden.flatten(0, 1).float())
        means = sums / self._on_device(np.bincount(slots, minlength=discard + 1).clip(min=1)).unsqueeze(1)
        return means[: tokens.vectors] + means.index_select(0, self._on_device(shared_slots))

    def _token_vectors(self, buckets: Sequence[Bucket]) -> Iterator[Tensor]:
        for input_ids, mask, segments in buckets:
            extra = {"token_type_ids": segments} if self._has_segments else {}
            yield self.transformer(input_ids=input_ids, attention_mask=mask, **extra).last_hidden_state

    def _on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).long().to(self.transformer.device, non_blocking=True)


def read_config(name: str | Path) -> transformers.PreTrainedConfig:
    try:
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except ValueError as error:
        modules = cached_file(name, "modules.json", _raise_exceptions_for_missing_entries=False)
        if modules and b"Transformer" not in Path(modules).read_bytes():
            raise ValueError(
                "it is a static embedder, or another without a transformer of its own. "
                "It can serve as relevance.embedder or facts.embedder. Name a BERT-style encoder here."
            ) from error
        raise


@torch.no_grad()
def is_causal(transformer: transformers.PreTrainedModel) -> bool:
    """Whether the first token ignores later ones. Found by a probe, since no config field always says."""
    if transformer.config.is_encoder_decoder:
        return False
    ids = torch.tensor([[5, 6, 7, 8, 9, 10, 11, 12], [5, 13, 14, 15, 16, 17, 18, 19]]).to(transformer.device)
    with torch.autocast(ids.device.type, enabled=False):
        one, other = transformer(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state[:, 0]
    return bool((one - other).norm() <= 1e-5 * one.norm())


def tail_tokenizer(tokenizer: Any, max_tokens: int) -> Tokenizer:
    """A tokenizer that does not pad and truncates on the left, since questions ask at their end."""
    backend = tokenizer.backend_tokenizer
    backend.no_padding()
    backend.enable_truncation(max_tokens, direction="left")
    return backend


def group_by_length(lengths: np.ndarray, device_type: str) -> list[np.ndarray]:
    """Bucket sequences by length, minimising the cost of padding plus calls."""
    order = np.argsort(lengths, kind="stable")
    sizes, counts = np.unique(lengths, return_counts=True)
    ptr = np.concatenate([[0], counts.cumsum()])
    cost, previous = np.zeros(len(ptr)), np.zeros(len(ptr), int)
    for end in range(1, len(ptr)):
        options = cost[:end] + (ptr[end] - ptr[:end]) * sizes[end - 1] + _CALL_COST[device_type]
        previous[end], cost[end] = options.argmin(), options.min()
    groups, end = [], len(sizes)
    while end:
        groups.append(order[ptr[previous[end]] : ptr[end]])
        end = previous[end]
    return groups
