"""TAnet's temporal attention (section 3.3)."""

import torch
from torch import Tensor, nn


class TemporalAttention(nn.Module):
    """Each question word l attends over the tense words t, and receives their weighted sum:

    a[l, t] = softmax_t(sigmoid(w . tanh(W_q L[l] + W_t q[t] + b) + c))
    temporal[l] = sum_t a[l, t] q[t]
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_word = nn.Linear(width, width, bias=False)
        self.from_tense = nn.Linear(width, width)
        self.score = nn.Linear(width, 1)

    def forward(self, words: Tensor, tenses: Tensor) -> tuple[Tensor, Tensor]:
        """From [questions, words, width] and [tenses, width], the temporal vectors and the attention."""
        joint = torch.tanh(self.from_word(words).unsqueeze(2) + self.from_tense(tenses))
        attention = self.score(joint).squeeze(3).sigmoid().softmax(2)
        return attention @ tenses, attention
