"""The numbers that stored subgraphs and trained models agree on."""

from enum import IntEnum

MOST_HOPS = 3


class NodeType(IntEnum):
    CONTEXT = 0
    QUESTION = 1
    ANSWER = 2
    BRIDGE = 3


# Edge types come in pairs, forward then inverse: context to question topic, context to answer topic,
# and then the graph's relations.
SELF_LOOP = 0
FIRST_RELATION = 5


def edge_type_count(relations: int) -> int:
    return FIRST_RELATION + 2 * relations
