"""Finding values, numbers and dates in a question."""

import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cypher.kinds import Kind, ValueKind
from retrieval.parsing.induction import Group, induce
from retrieval.parsing.linker import MentionLinker
from retrieval.parsing.literals import find_literals
from retrieval.parsing.ontology import Attribute, Field, NodeType, Ontology, name_words
from retrieval.parsing.values import ValueIndex

TODAY = datetime.date(2024, 5, 15)
VALUES = {
    "name": ["Ann Hill", "Ann Marsh", "Łukasz O'Neil", "Stephanie", "The Long Way Home", "Northwind Traders"],
    "status": ["ON_HOLD", "Waiting for customer", "Battery"],
    "title": ["Echo", "Echo!", "Echo?", "C", "C++", "C#"],
    "code": ["AB-12", "AB-13", "300SL", "15", "ann@example.com"],
    "place": [f"Room {number}" for number in range(1, 6)],
}


@pytest.fixture(scope="module")
def linker():
    fields = {Field("Item", key): values for key, values in VALUES.items()}
    attributes = {
        field: Attribute(field, ValueKind(Kind.TEXT), field.key, is_unique=field.key != "status")
        for field in fields
    }
    ontology = Ontology({"Item": NodeType("Item", "item")}, {}, attributes)
    return MentionLinker(ontology, ValueIndex(ontology, fields))


@pytest.mark.parametrize(
    ("question", "values"),
    [
        ("who is ann hill's boss", [("Ann Hill",)]),
        ("ask LUKASZ ONEIL", [("Łukasz O'Neil",)]),
        ("how many Stephanies", [("Stephanie",)]),
        ("items that are on hold", [("ON_HOLD",)]),
        ("show batteries", [("Battery",)]),
        ("orders of Nortwind Traders", [("Northwind Traders",)]),
        ("who is Ann", [("Ann Hill", "Ann Marsh")]),
        ("who wrote The Long Way Home?", [("The Long Way Home",)]),
        ("those waiting on the customer", [("Waiting for customer",)]),
        ("is ab12 like AB-13", [("AB-12",), ("AB-13",)]),
        ("mail ann@example.com", [("ann@example.com",)]),
        ("price of the 300SL", [("300SL",)]),
        ("when was Echo! made", [("Echo!",)]),
        ("when was Echo? made", [("Echo?",)]),
        ("who made Echo?", [("Echo",)]),
        ("who knows C++ or C#", [("C++",), ("C#",)]),
        ("who is in Room 4", [("Room 4",)]),
        ("who is in room 4", [("Room 4",)]),
        ("a spare Battery", [("Battery",)]),
        # None of these is a value that merely looks like it.
        ("who is Ann Lee", [None]),
        ("who has AB-14", [None]),
        ("mail ann@example.org", [None]),
    ],
)
def test_values_are_found_as_people_write_them(linker, question, values):
    mentions = linker.link(question).mentions
    longest = [
        each
        for each in mentions
        if not any(each.overlaps(it) and len(it.text) > len(each.text) for it in mentions)
    ]
    assert [
        min(each.links, key=lambda link: link.match).values if each.links else None for each in longest
    ] == values


@pytest.mark.parametrize("name", ["Room 340", "room 7", "Heron Battery"])
def test_a_name_that_the_graph_lacks_is_not_taken_for_its_last_word(linker, name):
    assert [(each.text, each.is_unknown) for each in linker.link(f"who has {name}?").mentions] == [
        (name, True)
    ]


def test_a_number_is_not_a_code_without_its_point(linker):
    (mention,) = linker.link("over 1.5").mentions
    assert (mention.links, mention.literal.number) == ((), 1.5)


@given(
    st.text(
        st.sampled_from([*"ab AZ019.,'\"-/:@$é\u2019\u0301中\n", " Ann ", " May ", "2020"]).map(
            lambda each: each[0]
        )
    )
)
def test_any_text_is_split_into_mentions_that_lie_within_it(linker, question):
    linked = linker.link(question)
    for mention in linked.mentions:
        assert 0 <= mention.start < mention.end <= len(linked.words)
        assert not any(
            mention.is_marked and other is not mention and other.overlaps(mention)
            for other in linked.mentions
        )


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        *(
            (text, "2017-08-31", "2017-08-31")
            for text in ("2017-08-31", "31/08/2017", "8/31/17", "31.8.2017")
        ),
        *(
            (text, "2017-08-31", "2017-08-31")
            for text in ("31st of August 2017", "Aug. 31, 2017", "31-Aug-2017")
        ),
        *((text, "2020-02-01", "2020-02-29") for text in ("February 2020", "2020-02", "2/2020")),
        ("1961", "1961-01-01", "1961-12-31"),
        ("Q3 2021", "2021-07-01", "2021-09-30"),
        ("the 1990s", "1990-01-01", "1999-12-31"),
        ("last year", "2023-01-01", "2023-12-31"),
        ("this week", "2024-05-13", "2024-05-19"),
        ("the last 30 days", "2024-04-15", "2024-05-15"),
        ("yesterday", "2024-05-14", "2024-05-14"),
        ("1 and 15 March 2021", "2021-03-01", "2021-03-01"),
        ("November to February 2021", "2020-11-01", "2020-11-30"),
    ],
)
def test_dates(text, first, last):
    assert tuple(map(str, find_literals(f"in {text}?", TODAY)[0].days)) == (first, last)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1,234.5", 1234.5),
        ("$90k", 90_000),
        ("€1.5m", 1_500_000),
        ("1.5m", 1.5),
        ("2 million", 2e6),
        ("-4", -4),
        ("twenty-five", 25),
        ("30kg", 30),
    ],
)
def test_numbers(text, number):
    assert [each.number for each in find_literals(f"over {text}.", TODAY)] == [number]


def test_times_and_what_is_no_date():
    assert [str(each.time) for each in find_literals("at 14:30, 2pm or 12:15 a.m.", TODAY)] == [
        "14:30:00",
        "14:00:00",
        "00:15:00",
    ]
    assert not any(
        each.days or each.month_day for each in find_literals("May I see 31/04/2020, if we may", TODAY)
    )


@pytest.mark.parametrize("name", ["HAS_PART", "hasPart", "has-part", "Has Part", "has.part"])
def test_names_become_words(name):
    assert name_words(name) == "has part"


def test_types_are_induced_from_shared_relations():
    books, people = [f"book {n}" for n in range(100)], [f"person {n}" for n in range(40)]
    groups = [
        Group(["by", "edited by", "genre", "year"], [], books),
        # One book is called what a genre is.
        Group(["by"], ["genre"], ["War"]),
        Group([], ["genre"], ["Drama", "Travel"]),
        Group([], ["by"], people[:30]),
        Group([], ["by", "edited by"], people[30:]),
        Group([], ["year"], ["1971", "1984", "2003"]),
    ]
    ontology, values = induce(groups, "", "name")
    (book, author), (_, editor), (_, genre) = (
        ontology.relations[name].joins[0] for name in ("by", "edited by", "genre")
    )
    assert author == editor and len({book, author, genre}) == 3
    assert ontology.attributes[Field(book, "year")].kind == Kind.YEAR
    assert values[Field(author, "name")] == sorted(people)
