"""The paper's relevance score: how likely a masked language model finds a text, unmasked."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
import transformers

from models.errors import loading
from models.text_encoder import tail_tokenizer

_TOKENS_A_CALL = {"cpu": 512, "cuda": 32_768}


class MaskedLanguageModel:
    def __init__(self, name: str, device: torch.device) -> None:
        # float16 rather than bfloat16: the scores of one subgraph lie close together.
        dtype = torch.float16 if device.type == "cuda" else torch.float32
        with loading(name):
            model, loaded = transformers.AutoModelForMaskedLM.from_pretrained(
                name, dtype=dtype, output_loading_info=True
            )
            if loaded["missing_keys"]:
                raise ValueError("it has no masked-language-model head. See relevance.masked_lm.")
            tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self._model = model.to(device).eval()
        self._tokenizer = tail_tokenizer(tokenizer, min(tokenizer.model_max_length, 512))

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
            self._summed_loss(ids)
            for group, size in zip(groups, sizes.tolist(), strict=True)
            for ids in group.view(-1, size).split(max(1, _TOKENS_A_CALL[device.type] // size))
        ]
        scores = np.empty(len(texts), np.float32)
        scores[order] = -torch.cat(losses).cpu().numpy()
        return scores

    def _summed_loss(self, ids: torch.Tensor) -> torch.Tensor:
        log_probabilities = self._model(input_ids=ids).logits.log_softmax(-1)
        return -log_probabilities.gather(-1, ids.unsqueeze(-1)).float().sum((1, 2))
