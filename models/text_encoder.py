"""A Hugging Face encoder that turns `Tokens` into one vector for each question and choice."""

from pathlib import Path
from typing import Self

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from models.context_tokens import Tokens

# One more call to the encoder costs about as much as this many tokens of padding.
_CALL_COST = {"cpu": 48, "cuda": 6000}


class TextEncoder(nn.Module):
    def __init__(
        self, transformer: transformers.PreTrainedModel, tokenizer: transformers.PreTrainedTokenizerBase
    ) -> None:
        super().__init__()
        self.transformer, self.tokenizer = transformer, tokenizer
        self.width: int = transformer.config.hidden_size
        self._has_segments = getattr(transformer.config, "type_vocab_size", 0) > 1

    @classmethod
    def pretrained(cls, name: str) -> Self:
        transformer = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
        return cls(transformer, transformers.AutoTokenizer.from_pretrained(name))

    @classmethod
    def from_description(cls, folder: Path) -> Self:
        """The shape and tokenizer that `describe` saved, with weights still to be loaded."""
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        return cls(transformers.AutoModel.from_config(config, trust_remote_code=False), tokenizer)

    def describe(self, folder: Path) -> None:
        self.transformer.config.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def forward(self, tokens: Tokens) -> Tensor:
        """[tokens.vectors, width]. Sequences of like length run together, so that little is padded."""
        device = self.transformer.device
        starts = tokens.lengths.cumsum() - tokens.lengths
        sums = torch.zeros(tokens.vectors + 1, self.width, device=device)
        for group in group_by_length(tokens.lengths, device.type):
            positions = np.arange(tokens.lengths[group].max())
            real = positions < tokens.lengths[group, None]
            at = np.where(real, starts[group, None] + positions, 0)
            ids = np.where(real, tokens.ids[at], self.tokenizer.pad_token_id or 0)
            owners = np.where(real & (tokens.owners[at] >= 0), tokens.owners[at], tokens.vectors)
            columns = torch.from_numpy(np.stack([ids, real, tokens.segments[at], owners]).astype(np.int64))
            input_ids, mask, segments, owner = columns.to(device, non_blocking=True)
            extra = {"token_type_ids": segments} if self._has_segments else {}
            hidden = self.transformer(input_ids=input_ids, attention_mask=mask, **extra).last_hidden_state
            sums = sums.index_add(0, owner.flatten(), hidden.flatten(0, 1).float())
        counts = np.bincount(tokens.owners[tokens.owners >= 0], minlength=tokens.vectors).clip(min=1)
        return sums[:-1] / torch.from_numpy(counts).to(device, non_blocking=True).unsqueeze(1)


def group_by_length(lengths: np.ndarray, device_type: str) -> list[np.ndarray]:
    """The split of the sequences that costs least, counting both padding and calls."""
    order = np.argsort(lengths, kind="stable")
    sizes, counts = np.unique(lengths, return_counts=True)
    bounds = np.concatenate([[0], counts.cumsum()])
    cost, previous = np.zeros(len(bounds)), np.zeros(len(bounds), int)
    for end in range(1, len(bounds)):
        options = cost[:end] + (bounds[end] - bounds[:end]) * sizes[end - 1] + _CALL_COST[device_type]
        previous[end], cost[end] = options.argmin(), options.min()
    groups, end = [], len(sizes)
    while end:
        groups.append(order[bounds[previous[end]] : bounds[end]])
        end = previous[end]
    return groups
