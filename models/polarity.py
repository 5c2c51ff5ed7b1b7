"""Which end of a relation a word speaks from."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Polarity(nn.Module):
    """Whether a word runs the same way as a relation's name. "Boss of" does for MANAGES, not for REPORTS_TO.

    It is a product, since turning round either the word or the name turns it round. Each of two heads has a
    gate, so that one can go by grammar alone where the word is the name's own.
    """

    def __init__(self, inner: int, forms: int, features: int, hidden: int = 96, rank: int = 16) -> None:
        super().__init__()
        self.word = nn.Sequential(nn.Linear(inner, hidden), nn.GELU(), nn.Linear(hidden, 2 * rank))
        self.term, self.forms = nn.Linear(inner, hidden), nn.Linear(2 * forms, hidden)
        self.term_out, self.gates = nn.Linear(hidden, 2 * rank), nn.Linear(features, 2)
        for each in self.term_out.parameters():
            nn.init.zeros_(each)

    def forward(self, words: Tensor, terms: Tensor, forms: Tensor, features: Tensor) -> Tensor:
        one_hot = F.one_hot(forms, self.forms.in_features // 2).flatten(1).float()
        keys = self.term_out(F.gelu(self.term(terms) + 4 * self.forms(one_hot))).unflatten(-1, (2, -1))
        products = torch.einsum("bwhd,thd->bwth", self.word(words).unflatten(-1, (2, -1)), keys)
        return (products * (4 * self.gates(features)).sigmoid()).sum(-1).float()
