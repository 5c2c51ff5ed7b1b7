"""Which way a hop within one label runs, where the question uses the relationship's own word."""

from retrieval.names.words import STOP_WORDS, lemma
from retrieval.parsing.mentions import Linked
from retrieval.parsing.ontology import Direction, Ontology
from retrieval.parsing.query import Clause, Query, walk


def undirected(query: Query) -> Query:
    def blank(clause: Clause) -> Clause:
        step = clause.step and clause.step._replace(direction=Direction.BOTH)
        return clause._replace(step=step, clauses=tuple(map(blank, clause.clauses)))

    return query._replace(clauses=tuple(map(blank, query.clauses)))


def follows_word_order(query: Query, ontology: Ontology, linked: Linked) -> bool:
    """Whether the word order tells the direction of each hop within one label, and the query has it so."""

    def agree(owner: str, clauses: tuple[Clause, ...]) -> bool:
        return all(
            agree(step.target, clause.clauses)
            and (
                step.target != owner
                or step.direction == _direction(ontology.relations[step.relation].words, clause, linked)
            )
            for clause in clauses
            if (step := clause.step)
        )

    return agree(query.root, query.clauses)


def _direction(name: str, hop: Clause, linked: Linked) -> Direction | None:
    parts, keys = name.split(), [word.key for word in linked.words]
    head = next((part for part in parts if part not in STOP_WORDS), "")
    places = [place for place, key in enumerate(keys) if key and lemma(key) == lemma(head)]
    starts = [each.value.start for each in walk(hop.clauses) if each.value]
    if len(places) != 1 or not starts:
        return None
    (place,) = places
    before, after = linked.words[max(0, place - 1)].text[-2:], "".join(keys[place + 1 : place + 2])
    is_role = before in ("'s", "\u2019s") or after == "of"
    if parts[-1] == "of":
        return Direction.OUT if is_role else None
    if parts[0] == "has":
        return Direction.IN if is_role else None
    if is_role or not (head.endswith(("s", "ed")) or parts[-1] == "by"):
        return None
    is_subject = min(starts) > place
    return Direction.OUT if is_subject == ((parts[-1] == "by") == (after == "by")) else Direction.IN
