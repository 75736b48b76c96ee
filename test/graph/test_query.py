import pytest
from graph_samples import commit_kitchen, commit_program

from spice_ros.errors import SpiceError
from spice_ros.graph.query import query
from spice_ros.graph.store import Store


@pytest.fixture
def store():
    store = Store()
    commit_kitchen(store)
    commit_program(
        store,
        "And more.",
        """#ADD_NODE(7, "table lamp") #ADD_EDGE(7, "in front of", 3) #ADD_NODE(8, "room a")
        #ADD_NODE(9, "man") #ADD_NODE(10, "watch") #ADD_EDGE(9, "hold", 10) #ADD_EDGE(9, "watch", 7)
        #ADD_NODE(11, "shelf", ["dark blue"]) #ADD_EDGE(11, "to left of", 2) #ADD_EDGE(9, "in", 8)
        #ADD_NODE(12, "box of tea") #ADD_EDGE(12, "under", 11) #ADD_EDGE(9, "carry", 12)
        #ADD_NODE(13, "room b") #ADD_NODE(14, "cat") #ADD_EDGE(14, "in", 13)
        #ADD_NODE(15, "car") #ADD_NODE(16, "pen") #ADD_EDGE(16, "on side of", 15)
        #ADD_NODE(17, "shopping list")""",
    )
    return store


def get_ids(result):
    return sorted(match.node.id for match in result.matches)


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("red things on the table", [5]),
        ("Where's the RED mug?", [1]),
        ("mugs", [1, 6]),
        ("coffee mug", [1]),
        ("an apple", [5]),
        ("three apples", [5]),
        ("shelves", [11]),
        ("the table", [3]),
        ("red", [1, 5]),
        ("blue things", [6, 11]),
        ("the red one", [1, 5]),
        ("what is on top of the table", [5, 6]),
        ("apples sitting on the table", [5]),
        ("things next to the apples", [6]),
        ("things near the blue mug", [5]),
        ("anything beneath the shelf", [12]),
        ("mugs in the kitchen", [1, 6]),
        ("mugs on the table in the kitchen", [6]),
        ("what is in front of the table", [7]),
        ("things in the table", []),
        ("things to the left of the sink", [11]),
        ("things left of the sink", [11]),
        ("who is holding a watch", [9]),
        ("who carries the box", [9]),
        ("men watching the lamp", [9]),
        ("the watch", [10]),
        ("box of tea", [12]),
        ("tea", [12]),
        ("room a", [8]),
        ("who is in room a?", [9]),
        ("things in room b", [14]),
        ("things on the car", [16]),
        ("show me the shopping list", [17]),
        ("green mugs", []),
        ("mugs under the table", []),
        ("red things on the piano", []),
        ("'; DROP TABLE facts; -- (.*", []),
    ],
)
def test_query_matches_phrase(store, phrase, expected):
    assert get_ids(query(store, phrase)) == expected


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({"name": "Mugs", "attributes": ["blue"]}, [6]),
        ({"attributes": ["red"], "predicate": "on top of", "target": "wooden table"}, [5]),
        ({"predicate": "hold"}, [9]),
        ({"name": "mug", "target": "sink"}, [1]),
        ({"name": "mug", "predicate": "juggle"}, []),
    ],
)
def test_query_matches_keyword_conditions(store, conditions, expected):
    assert get_ids(query(store, **conditions)) == expected


def test_query_returns_places_and_evidence(store):
    commit_program(store, "The mug is in the kitchen.", '#ADD_EDGE(1, "in", 4)')
    (match,) = query(store, "red mug").matches
    assert [(place.predicate, place.node.name) for place in match.places] == [
        ("in", "sink"),
        ("in", "kitchen"),
    ]
    transcripts = {item.fact: item.source.transcript for item in match.evidence}
    assert transcripts["coffee mug is red"] == "A red coffee mug is in the sink."
    assert transcripts["coffee mug in kitchen"] == "The mug is in the kitchen."
    assert transcripts["sink in kitchen"] == "The sink and a wooden table are in the kitchen."


def test_query_terminates_on_cyclic_places(store):
    commit_program(store, "The kitchen is in the mug.", '#ADD_EDGE(4, "in", 1)')
    (match,) = query(store, "coffee mug in the kitchen").matches
    assert [place.node.name for place in match.places] == ["sink", "kitchen"]


def test_query_reflects_graph_changes(store):
    commit_program(store, "", '#RENAME_NODE(6, "bowl") #REMOVE_NODE(5) #REMOVE_ATTR(1, "red")')
    assert get_ids(query(store, "things on the table")) == get_ids(query(store, "bowls")) == [6]
    assert (get_ids(query(store, "mug")), get_ids(query(store, "red"))) == ([1], [])


def test_query_enforces_match_and_length_limits(store):
    result = query(store, limit=2)
    assert (result.total, get_ids(result)) == (17, [16, 17])
    with pytest.raises(SpiceError, match="200 characters"):
        query(store, "mug " * 100)


def test_query_inverts_contain_in_matches_and_places():
    with Store() as store:
        nodes = " ".join(
            f'#ADD_NODE({node_id}, "{name}")'
            for node_id, name in enumerate(("tool_box", "pen", "van"), 1)
        )
        commit_program(
            store,
            "",
            f'{nodes} #ADD_EDGE(1, "contain", 2) #ADD_EDGE(2, "near", 1) #ADD_EDGE(1, "in", 3)',
        )
        (pen,) = query(store, "things in the tool box").matches
        assert [place.node.name for place in pen.places] == ["tool_box", "van"]
