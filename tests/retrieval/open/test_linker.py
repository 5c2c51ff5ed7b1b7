from retrieval.open.linker import TopicLinker

NODES = [
    *("Ada Lane", "Ada Lane Memorial Library", "São Tomé", "National Rowing League", "Egypt", "m.0ada"),
    *({"name": "Theodor Geisel", "aliases": ["Dr. Seuss"]}, "Mercury", "mercury", "MERCURY", "!!!", "???"),
]


def test_topics_are_found_by_part_alias_initials_and_prefix(opened):
    linker = TopicLinker.fit(opened(NODES).index, [])
    best = {
        "Where was Ada Lane born?": 0,
        "who built the lane library": 1,
        "what is the capital of sao tome": 2,
        "who founded the NRL?": 3,
        "what do egyptians speak": 4,
        "what did dr seuss write": 6,
    }
    assert {question: linker.link(question)[0].entity for question in best} == best
    assert linker.link("what is it?") == linker.link("") == linker.link("0ada") == []


def test_edges_change_no_link(opened):
    alone = TopicLinker.fit(opened(NODES).index, []).link("what is mercury")
    hub = [(9, "r", other) for other in range(9)]
    assert TopicLinker.fit(opened(NODES, hub).index, []).link("what is mercury") == alone


def test_a_nickname_is_learnt_from_training_questions(opened):
    known = [[f"what did the {word} pharaohs eat", "Egypt"] for word in ("old", "young")]
    assert TopicLinker.fit(opened(NODES).index, known).link("who were the pharaohs")[0].name == "Egypt"


def test_a_given_name_finds_its_closest_spelling(opened):
    index = opened(NODES).index
    wanted = {
        "ada  lane": [0],
        "sao-tome": [2],
        "Dr Seuss": [6],
        "mercury": [8],
        "mercurY": [7, 8, 9],
        "!!!": [10],
    }
    for name, entities in (wanted | {"Ada": [], "...": []}).items():
        assert sorted(found.entity for found in index.names(index.rows_named(name))) == entities


def test_an_empty_graph_links_nothing(opened):
    assert TopicLinker.fit(opened([]).index, [["who is Ada", "Ada"]]).link("who is Ada") == []
