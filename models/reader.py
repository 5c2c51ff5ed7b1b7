"""An encoder-decoder model, such as Flan-T5, that reads all choices and names one by its letter."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self, cast

import torch
import transformers
from torch import Tensor, nn
from transformers.activations import NewGELUActivation

from models.context_tokens import LABELS, ContextTokenizer, Layout, Pooling, PromptTokenizer
from models.errors import loading
from models.text_encoder import Bucket, TextEncoder, read_config


class Reader(TextEncoder):
    """A choice's vector is its tokens' mean state in the encoder, and last its letter's log-probability."""

    auto_class = transformers.AutoModelForSeq2SeqLM

    def __init__(
        self, transformer: transformers.PreTrainedModel, tokenizer: transformers.PreTrainedTokenizerBase
    ) -> None:
        labels = tokenizer(LABELS, add_special_tokens=False)["input_ids"]
        opening = labels[0][: [a == b for a, b in zip(*labels[:2], strict=False)].index(False)]
        # Only the letters are ever decoded, so the rest of the output layer is dropped.
        letters = transformer.get_output_embeddings().weight[[label[len(opening)] for label in labels]]
        if getattr(transformer.config, "scale_decoder_outputs", False):
            letters = letters * letters.size(1) ** -0.5
        transformer.set_output_embeddings(nn.Identity())
        super().__init__(cast(transformers.PreTrainedModel, transformer.base_model), tokenizer)
        self.width += 1
        self._opening = [transformer.config.decoder_start_token_id, *opening]
        self.letters: Tensor
        self.register_buffer("letters", letters.detach())
        for module in self.modules():
            if isinstance(getattr(module, "act", None), NewGELUActivation):
                # The same function in one kernel.
                module.act = nn.GELU("tanh")

    def context_tokenizer(self, layout: Layout, pooling: Pooling, max_tokens: int) -> ContextTokenizer:
        return PromptTokenizer(self.tokenizer, max_tokens)

    def train(self, mode: bool = True) -> Self:
        """Stay in eval mode: dropout costs time, and only adds noise to a short fine-tuning."""
        return super().train(False)

    def _token_vectors(self, buckets: Sequence[Bucket]) -> Iterator[Tensor]:
        encoder = self.transformer.get_encoder()
        states = [encoder(input_ids=ids, attention_mask=mask).last_hidden_state for ids, mask, _ in buckets]
        masks = [bucket.mask for bucket in buckets]
        # One call for all buckets. On so few tokens, a call's time is that of reading the weights.
        decoded = self.transformer.get_decoder()(
            input_ids=masks[0].new_tensor(self._opening).expand(sum(map(len, masks)), -1),
            encoder_hidden_states=_padded(states),
            encoder_attention_mask=_padded(masks),
            use_cache=False,
        ).last_hidden_state[:, -1]
        by_segment = nn.functional.pad((decoded @ self.letters.T).float().log_softmax(1), (1, 0))
        for bucket, own, scores in zip(buckets, states, by_segment.split(list(map(len, masks))), strict=True):
            yield torch.cat([own.float(), scores.gather(1, bucket.segments).unsqueeze(2)], 2)


def _padded(buckets: Sequence[Tensor]) -> Tensor:
    return nn.utils.rnn.pad_sequence([row for bucket in buckets for row in bucket], batch_first=True)


def encoder_class(name: str | Path) -> type[TextEncoder]:
    with loading(str(name)):
        config = read_config(name)
    return Reader if config.is_encoder_decoder else TextEncoder
