"""What the linker finds in a question."""

from dataclasses import dataclass
from typing import NamedTuple

from retrieval.parsing.literals import Literal
from retrieval.parsing.ontology import Field
from retrieval.parsing.text import Word
from retrieval.parsing.values import Link, Match


@dataclass(frozen=True, eq=False)
class Mention:
    """Words `start` to `end` of a question, and what they may name."""

    start: int
    end: int
    text: str
    links: tuple[Link, ...] = ()
    literal: Literal | None = None
    # Whether it is written as a name or in digits. If not, it may be ordinary words that happen to match.
    is_marked: bool = False

    @property
    def is_unknown(self) -> bool:
        return not self.links and not self.literal

    @property
    def match(self) -> Match:
        return min((link.match for link in self.links), default=Match.PART)

    def link(self, field: Field) -> Link | None:
        return next((link for link in self.links if link.field == field), None)

    def link_to_node(self, owner: str) -> Link | None:
        """Its best link to an attribute of this type of node."""
        links = (link for link in self.links if link.field.owner == owner and not link.field.on_relation)
        return min(links, key=lambda link: link.match, default=None)

    def overlaps(self, other: "Mention") -> bool:
        return self.start < other.end and other.start < self.end


class Linked(NamedTuple):
    question: str
    words: list[Word]
    # In the order of the text. Only unmarked ones overlap.
    mentions: list[Mention]
    # Each slip that `question` no longer has, and the word in its place.
    slips: tuple[tuple[str, str], ...] = ()
