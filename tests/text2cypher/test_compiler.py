"""The Cypher of a query tree gives what the tree means."""

import datetime
import random

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cypher.adhoc import run_query, run_read
from cypher.connection import Connection
from cypher.expressions import day_bound, day_key, identifier, literal, sort_key
from cypher.kinds import Kind, ValueKind, infer_kind
from pipeline.text2cypher.corpus.notation import read_query
from pipeline.text2cypher.view import View
from retrieval.parsing.choices import QuestionSpace
from retrieval.parsing.derivation import Move, State
from retrieval.parsing.evidence import evidence_cypher
from retrieval.parsing.from_cypher import from_cypher, with_mentions
from retrieval.parsing.ontology import Field
from retrieval.parsing.query import MEASURES, Clause, Op, Query, walk
from retrieval.parsing.reading import to_english
from tests.text2cypher.reference import Reference

LOAD = """
CALL () { UNWIND $nodes AS node CREATE (n:$(node.label)) SET n = node REMOVE n.label }
UNWIND $edges AS edge MATCH (a {name: edge.source}), (b {name: edge.target})
CREATE (a)-[r:$(edge.type)]->(b) SET r.weight = edge.weight
"""


def view_of(graph):
    return View(graph, Connection(graph.address), {}, (), None)


def small_graph():
    draw = random.Random(0)
    nodes = [
        {"label": label, "name": f"{label[0]}x{number}"} for label in ("Ant", "Bee") for number in range(7)
    ]
    for node in nodes:
        own = {
            "size": draw.randint(1, 5),
            "colour": draw.choice(["Red", "Teal", "Grey"]),
            "wild": draw.random() < 0.5,
        }
        node |= {key: value for key, value in own.items() if draw.random() < 0.85}
    edges = [
        {
            "type": name,
            "source": f"{ends[0]}x{first}",
            "target": f"{ends[1]}x{second}",
            "weight": draw.randint(1, 4),
        }
        for name, ends in (("FEEDS", "AB"), ("HUNTS", "BA"), ("FOLLOWS", "AA"))
        for first in range(7)
        for second in range(7)
        if first != second and draw.random() < 0.25
    ]
    return nodes, edges


def random_query(space, draw):
    """Any that the parser could build."""
    while True:
        state = State()
        while state.query is None and len(state.history) < 14 and (actions := space.choices(state).actions):
            ops = [each.op for each in actions]
            op = draw.choice(
                [
                    *set(ops),
                    *(
                        each
                        for each in (Op.FOLLOW, Op.LIST, *MEASURES, Move.END)
                        for _ in range(5)
                        if each in ops
                    ),
                ]
            )
            state = state.after(draw.choice([each for each in actions if each.op == op]))
        if state.query and len(state.history) > 4:
            return state.query


def has_reference(query):
    below = [each for clause in query.clauses for each in walk(clause.clauses)]
    ops = [each.op for each in query.clauses]
    is_ranked = any(not each.is_filter and each.op not in MEASURES for each in query.clauses)
    return (
        all(each.is_filter or each.op in MEASURES for each in below)
        and not {Op.LIMIT, Op.EACH} & set(ops)
        and ops.count(Op.SHOW) < 2
        and not (query.head == Op.WHETHER and is_ranked)
    )


def test_random_queries_run_and_give_what_they_mean(foreign):
    nodes, edges = small_graph()
    view, reference, draw = (
        view_of(foreign(LOAD, nodes=nodes, edges=edges)),
        Reference(nodes, edges),
        random.Random(1),
    )
    space, compared = QuestionSpace(view.space, view.link("say Ax1 and Bx2 and Red and 2 and 3")), 0
    traced = 0
    for _ in range(200):
        query = random_query(space, draw)
        rows = view.run(query)
        assert to_english(query, view.ontology).endswith(".")
        if cypher := evidence_cypher(query, view.ontology, datetime.date.today(), 10_000):
            roots = {root for root, _, _ in view.rows(cypher).rows}
            if query.head == Op.LIST and rows.keys:
                assert roots == set(rows.keys), cypher
                traced += 1
        if has_reference(query):
            expected = {
                str(value).lower() if not isinstance(value, float) else f"{value:.15g}"
                for value in reference.answer(query)
            }
            assert {text.lower() for text in rows.answer} == expected, rows.cypher
            compared += bool(expected - {"0", "no"})
    assert compared > 40 and traced > 10


CREW = """
CREATE (ann:Sailor {first_name: 'Ann', surname: 'Hill', born: '9/08/1961', pay: '$1,200.50',
    tags: ['cook', 'medic']}),
  (bob:Sailor {first_name: 'Bob', surname: 'Dale', born: '31/08/1961', pay: '$980', tags: ['cook']}),
  (cy:Sailor {first_name: 'Cy', surname: 'Dale', born: '01/02/1980', pay: '$10,000'}),
  (argo:Ship {title: 'Argo', built: date('1950-03-04')}),
  (beam:Ship {title: 'Beam', built: date('1999-12-31')}),
  (:Ship {title: 'Crest', built: date('2020-01-01')}),
  (ann)-[:SERVES_ON {from: 1980, to: 1990}]->(argo), (ann)-[:SERVES_ON {from: 1991}]->(beam),
  (bob)-[:SERVES_ON {from: 1985, to: 1986}]->(argo), (bob)-[:SERVES_ON {from: 1995, to: 2001}]->(argo),
  (cy)-[:SERVES_ON {from: 2005}]->(beam)
"""


@pytest.fixture(scope="module")
def crew(foreign):
    return view_of(foreign(CREW))


def written(view, text):
    """A query in the corpus's notation, with each value linked as if a question had said it."""

    def linked(clauses):
        return tuple(
            each._replace(
                value=each.value and view.link(f"of {each.value}").mentions[0], clauses=linked(each.clauses)
            )
            for each in clauses
        )

    query = read_query(text, view.ontology, set())
    return query._replace(clauses=linked(query.clauses))


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("Sailor(lowest(born))", ["Ann Hill"]),
        ('Sailor(highest(pay), limit("2"))', ["Cy Dale", "Ann Hill"]),
        ('Sailor(born == "August 1961", born > "20 Aug 1961")', ["Bob Dale"]),
        ('Sailor(born == "09/08/1961")', ["Ann Hill"]),
        ('Sailor(born == "February")', ["Cy Dale"]),
        ("total(Sailor(show(pay)))", ["12180.5"]),
        ('Ship(built <= "1999")', ["Argo", "Beam"]),
        ('Ship(built == "1950s")', ["Argo"]),
        ("Sailor(by(tags), most(), counted())", ["cook"]),
        ('Sailor(show(first_name), show(surname), tags == "medic")', ["Ann, Hill"]),
        ("Ship(each(), SERVES_ON(Sailor(counted())))", ["Argo: 2", "Beam: 2", "Crest: 0"]),
        ('Ship(SERVES_ON(Sailor(first_name == "Ann"), period))', ["Beam"]),
        ('Ship(SERVES_ON(Sailor(first_name == "Ann"), not period))', ["Argo"]),
        ('Sailor(SERVES_ON(Ship(title == "Argo"), period == "1990"))', ["Ann Hill"]),
        ('Sailor(SERVES_ON(Ship(title == "Argo"), highest(to)))', ["Bob Dale"]),
        ('count(Sailor(first_name == "Bob", SERVES_ON(Ship(), times())))', ["2"]),
        ('Sailor(first_name == "Cy", SERVES_ON(Ship(), show(to)))', []),
        # Nobody serves on the newest ship, and the next one is not put in its place.
        ("Sailor(SERVES_ON(Ship(highest(built))))", []),
        ('whether(Ship(title == "Beam", lowest(built)))', ["no"]),
        ('whether(Ship(title == "Argo", lowest(built)))', ["yes"]),
        ('whether(Sailor(first_name == "Cy", SERVES_ON(Ship(lowest(built)))))', ["no"]),
    ],
)
def test_values_compare_as_what_they_mean(crew, query, answer):
    assert crew.run(written(crew, query)).answer == answer


def test_a_reading_says_the_whole_query(crew):
    query = written(
        crew, 'count(Sailor(born < "2 March 1970", not SERVES_ON(Ship(title == "Argo"), period)))'
    )
    assert to_english(query, crew.ontology) == (
        "A count of each sailor whose born is before 2 March 1970 and that serves on no ship "
        "whose link is in force now and whose title is “Argo”."
    )


@pytest.mark.parametrize(
    ("cypher", "query"),
    [
        (
            "MATCH (s:Sailor {surname: 'Dale'})-[:SERVES_ON]->(b:Ship) RETURN count(DISTINCT b) AS n",
            'count(Ship(SERVES_ON(Sailor(surname == "Dale"))))',
        ),
        (
            "match (b:Ship)-[r:SERVES_ON]-(s:Sailor) where r.to > 1989 "
            "return s.pay order by s.born desc limit 1",
            'Sailor(show(pay), highest(born), SERVES_ON(Ship(), to > "1989"))',
        ),
        ("MATCH (s:Sailor)<-[:SERVES_ON]-(b:Ship) RETURN b", None),
        ("MATCH (s:Sailor) WHERE s.surname = 'Dale' OR s.surname = 'Hill' RETURN s", None),
        ("MATCH (s:Sailor), (b:Ship {title: 'Argo'}) RETURN s", None),
        ("MATCH (s:Sailor) WITH s LIMIT 1 RETURN s", None),
    ],
)
def test_simple_cypher_is_read_back(crew, cypher, query):
    found = from_cypher(cypher, crew.ontology)
    assert found == (query and read_query(query, crew.ontology, set()))
    assert not found or with_mentions(found, crew.ontology, crew.link("the Dales after 1989"))


def test_an_induced_type_has_only_its_own_nodes(foreign):
    view = view_of(
        foreign(
            "CREATE (:Node {name: 'Emma'})-[:by]->(:Node {name: 'Austen'}),"
            "(d:Node {name: 'Dune'})-[:by]->(:Node {name: 'Herbert'}),"
            "(d)-[:year]->(:Node {name: '1965'})"
        )
    )
    book = view.ontology.relations["by"].joins[0][0]
    assert view.run(Query(Op.COUNT, book)).answer == ["2"]
    assert view.run(Query(Op.LIST, book, (Clause(Op.HAS, Field(book, "year"), negated=True),))).answer == [
        "Emma"
    ]


@pytest.fixture(scope="module")
def connection(sample_graph):
    with sample_graph.connect() as opened:
        yield opened


@given(st.text(st.sampled_from("ab'\"`\\u0627 \n\0/*$é😀"), min_size=1))
@example("\\u0027 RETURN 1 //")
@example("\\u0060")
@example("a\\")
def test_text_stays_text(connection, text):
    name = text.replace("\0", "0")
    result = run_read(connection, f"RETURN {literal(text)} AS {identifier(name)}", 10)
    assert (result.columns, result.rows) == ([name], [[text]])


@pytest.mark.parametrize(
    "format",
    [
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%Y.%m.%d",
        "%Y-%m-%d",
        "%d.%m.%Y %I:%M%p",
        "%Y-%m-%dT%H:%M:%S",
        "%I:%M %p",
        "%H:%M",
    ],
)
def test_text_in_any_format_sorts_in_time(connection, format):
    draw = random.Random(0)
    moments = [
        datetime.datetime(1975, 1, 1) + datetime.timedelta(minutes=draw.randrange(26_000_000))
        for _ in range(60)
    ]
    texts = [moment.strftime(format) for moment in moments]
    kind = infer_kind(texts)
    key = sort_key("text", kind)
    query = f"UNWIND $texts AS text WITH text, {key} AS key WHERE key IS NOT NULL RETURN text ORDER BY key"
    rows = run_query(connection, query, {"texts": [*texts, "N/A", ""]}).rows
    assert [text for (text,) in rows] == sorted(texts, key=kind.parse)


def test_a_year_alone_is_its_first_day(connection):
    kind = ValueKind(Kind.DATE, "iso")
    bound = day_bound(datetime.date(1961, 1, 1), kind)
    key = day_key("text", kind)
    query = f"UNWIND ['1960-12-31', '1961', '1961-01', '1961-01-01'] AS text RETURN {key} >= {bound}"
    assert run_query(connection, query).rows == [[False], [True], [True], [True]]
