"""The paper's relevance score: how likely a masked language model finds a text, unmasked."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from models.errors import NO_CODE_OR_KERNELS, loading
from models.memory import Backoff, must_fit
from models.products import quick_products
from models.text_encoder import read_config, tail_tokenizer

_TOKENS_PER_CALL = {"cpu": 1024, "cuda": 32_768}
_VOCABULARY_CHUNK_SIZE = 1024
_NO_HEAD = "it has no masked-language-model head. See relevance.masked_lm."


class MaskedLanguageModel:
    def __init__(self, name: str, device: torch.device) -> None:
        # float16 rather than bfloat16: the scores of one subgraph lie close together.
        dtype = torch.float16 if device.type == "cuda" else torch.float32
        with loading(name):
            if type(read_config(name)) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
                raise ValueError(_NO_HEAD)
            model, loaded = transformers.AutoModelForMaskedLM.from_pretrained(
                name, dtype=dtype, output_loading_info=True, **NO_CODE_OR_KERNELS
            )
            if loaded["missing_keys"]:
                raise ValueError(_NO_HEAD)
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        with must_fit(f"the model {name}"):
            self._model = model.to(device).eval()
        self._backoff = Backoff(_TOKENS_PER_CALL[device.type], "tokens", "text")
        self._tokenizer = tail_tokenizer(tokenizer, min(tokenizer.model_max_length, 512))
        self._decoder = self._take_decoder() if device.type == "cpu" else None

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Minus each text's summed token loss. Texts of one length run together, so nothing is padded."""
        sequences = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(list(texts))]
        lengths = np.array([len(sequence) for sequence in sequences], int)
        order = np.argsort(lengths, kind="stable")
        device = self._model.device
        flat = np.fromiter(chain.from_iterable(sequences[row] for row in order), np.int64, lengths.sum())
        sizes, counts = np.unique(lengths, return_counts=True)
        groups = torch.from_numpy(flat).to(device).split((sizes * counts).tolist())
        losses = [
            self._backoff.run(partial(self._losses, group.view(count, size)), count, size)
            for group, count, size in zip(groups, counts.tolist(), sizes.tolist(), strict=True)
        ]
        scores = np.empty(len(texts), np.float32)
        scores[order] = -torch.cat(losses).cpu().numpy()
        return scores

    def _losses(self, ids: Tensor, batch_size: int) -> Tensor:
        with quick_products(ids.device):
            return torch.cat([self._summed_loss(batch) for batch in ids.split(batch_size)])

    def _summed_loss(self, ids: Tensor) -> Tensor:
        out = self._model(input_ids=ids).logits
        if self._decoder is not None:
            return _chunked_loss(self._decoder, out.flatten(0, 1), ids.reshape(-1, 1)).view_as(ids).sum(1)
        return -out.log_softmax(-1).gather(-1, ids.unsqueeze(-1)).float().sum((1, 2))

    @torch.inference_mode()
    def _take_decoder(self) -> nn.Linear | None:
        """Cuts the last linear map off the model, unless the model does more to the logits after it."""
        decoder, outputs = self._model.get_output_embeddings(), []
        if type(decoder) is not nn.Linear:
            return None
        with decoder.register_forward_hook(lambda _, __, output: outputs.append(output)):
            logits = self._model(input_ids=torch.tensor([self._tokenizer.encode("a").ids])).logits
        if not outputs or outputs[-1] is not logits:
            return None
        name = next(name for name, module in self._model.named_modules() if module is decoder)
        self._model.set_submodule(name, nn.Identity())
        return decoder


def _chunked_loss(decoder: nn.Linear, hidden: Tensor, ids: Tensor) -> Tensor:
    """Cross-entropy for `ids` [tokens, 1], with few enough logits at a time to stay in the CPU's cache."""
    own, peaks, sums = hidden.new_zeros(ids.shape), [], []
    for first in range(0, decoder.out_features, _VOCABULARY_CHUNK_SIZE):
        words = slice(first, first + _VOCABULARY_CHUNK_SIZE)
        bias = None if decoder.bias is None else decoder.bias[words]
        logits = nn.functional.linear(hidden, decoder.weight[words], bias)
        own = torch.where(ids < first, own, logits.gather(1, (ids - first).clamp(0, logits.size(1) - 1)))
        peaks.append(logits.amax(1, keepdim=True))
        sums.append(logits.sub_(peaks[-1]).exp_().sum(1))
    # The right word's logit goes first: it is large, and most losses are tiny.
    return (torch.cat(peaks, 1) - own + torch.stack(sums, 1).log()).logsumexp(1)
