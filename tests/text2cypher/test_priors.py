import numpy as np
import pytest

from retrieval.parsing.ontology import Direction, Field, Step
from retrieval.parsing.priors import share_kept
from retrieval.parsing.query import Clause, Op, Query

UP = Step("REPORTS_TO", Direction.OUT, "Employee")


@pytest.fixture
def kept(bakery):
    """`said` has the term of each word."""
    space = bakery.view.space

    def share(query, said, used):
        words = np.eye(len(space.terms.all))[said]
        return share_kept(space, query, words, words, used)

    return share


def named(bakery, label, name):
    (mention,) = bakery.view.link(f"Find {name}").mentions
    return Clause(Op.EQUAL, Field(label, "name"), mention)


def test_one_word_seldom_stands_for_two_hops(bakery, kept):
    term = bakery.view.space.terms.of_relation["REPORTS_TO"]
    query = Query(Op.LIST, "Employee", (Clause(Op.FOLLOW, step=UP, clauses=(Clause(Op.FOLLOW, step=UP),)),))
    assert kept(query, [term], [term]) < 0.5 < kept(query, [term, term], [term])


def test_a_property_that_is_named_should_be_used(bakery, kept):
    term = bakery.view.space.terms.of_field[Field("Shop", "seats")]
    assert kept(Query(Op.LIST, "Shop"), [term], []) < kept(Query(Op.LIST, "Shop"), [term], [term]) == 1


def test_what_the_question_gives_is_not_what_it_asks(bakery, kept):
    shop = named(bakery, "Shop", "Old Market")
    shown = [Query(Op.LIST, "Shop", (shop, Clause(Op.SHOW, Field("Shop", key)))) for key in ("name", "seats")]
    assert kept(shown[0], [], []) < 0.5 < kept(shown[1], [], [])


@pytest.mark.parametrize(
    ("root", "middle", "direction", "share"),
    [("Shop", "Employee", Direction.IN, 0.1), ("Employee", "Shop", Direction.OUT, 1)],
)
def test_an_employee_has_colleagues_but_no_second_shop(bakery, kept, root, middle, direction, share):
    relations, term = bakery.view.ontology.relations, bakery.view.space.terms.of_relation["WORKS_AT"]
    assert relations["WORKS_AT"].has_unique_sources and not relations["SELLS"].has_unique_sources
    back = Clause(Op.FOLLOW, step=Step("WORKS_AT", direction.reverse, root))
    out = Clause(Op.FOLLOW, step=Step("WORKS_AT", direction, middle), clauses=(back,))
    assert kept(Query(Op.LIST, root, (out,)), [term, term], [term]) == pytest.approx(share)
