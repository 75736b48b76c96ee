import pytest
from answer_samples import ScriptedDialogue

from spice_ros.graph.places import find_holder_chain
from spice_ros.graph.relation_matching import match_relation
from spice_ros.graph.search import find_best_node, find_nodes_by_phrase


@pytest.fixture(scope="module")
def graph():
    return ScriptedDialogue(
        "here > in: kitchen ; fridge > at: here ; sink > at: here ; table > at: here",
        "red mug > in: sink ; anna > have: red mug",
        "tea mug = blue > on: table ; tom > have: tea mug",
        "here > in: lab ; cart = grey > at: here > have: drawer",
        "drawer = second ; gloves > in: drawer",
        "spare mug = green > on: cart ; first-aid kit > on: cart ; hair dryer > belong on: cart",
        "dr osei > in: lab > hold: keys ; tom > in: lab ; tom > have: t-shirt",
        "bed 1 > in: room 12 ; bed 4 > in: room 12b ; bed 14 > in: room a ; beds = 4 > in: lab",
        "hand sanitiser > on: table ; children's books > on: table",
    ).store.graph


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("refrigerator", "fridge"),
        ("the gray trolley", "cart"),
        ("sanitizer", "hand sanitiser"),
        ("hairdryer", "hair dryer"),
        ("first aid", "first-aid kit"),
        ("First Aid box!", "first-aid kit"),
        ("tshirt", "t-shirt"),
        ("Doctor Osei", "dr osei"),
        ("Dr. Osei", "dr osei"),
        ("children's books", "children's books"),
        ("2nd drawer", "drawer"),
        ("drawer two", "drawer"),
        ("bed four", "bed 4"),
        ("bed #14", "bed 14"),
        ("bed one", "bed 1"),
        ("bed 2", ""),
        ("room twelve", "room 12"),
        ("room twelve B", "room 12b"),
        ("room 12c", ""),
        ("beds in room 12 or 12b", "bed 1, bed 4"),
        ("things in room a", "bed 14"),
        ("Anna's mug", "red mug"),
        ("where's Tom's blue mug?", "tea mug"),
        ("Anna's blue mug", ""),
        ("mugs belonging to Tom", "tea mug"),
        ("the kitchen sink", "sink"),
        ("the lab sink", ""),
        ("things in the second drawer of the cart", "gloves"),
        ("gloves in the lab", "gloves"),
        ("keys in the lab", "keys"),
        ("t-shirt in the lab", ""),
        ("hair dryer on the cart", ""),
        ("who is in the lab", "dr osei, tom"),
        ("who has the keys", "dr osei"),
        ("mugs that are not in the kitchen", "spare mug"),
        ("mugs that aren't blue", "red mug, spare mug"),
        ("mugs in the kitchen but not on the table", "red mug"),
        ("blue or green mugs", "spare mug, tea mug"),
        ("the fridge or the sink", "fridge, sink"),
        ("mugs in the sink or on the cart", "red mug, spare mug"),
        ("mugs in the sink or the lab", "red mug, spare mug"),
    ],
)
def test_find_nodes_by_phrase_forgives_wording_but_not_labels(graph, phrase, expected):
    names = sorted(graph[node_id].name for node_id in find_nodes_by_phrase(graph, phrase))
    assert ", ".join(names) == expected


def test_find_best_node_prefers_the_current_room_then_recency(graph):
    ids = {node.name: node.id for node in graph.nodes}
    assert find_best_node(graph, "the mug", [ids["red mug"]], ids["lab"]) == ids["spare mug"]
    assert find_best_node(graph, "the mug", [ids["red mug"]], ids["kitchen"]) == ids["red mug"]
    assert find_best_node(graph, "the mug", [ids["tea mug"]], None) == ids["tea mug"]


@pytest.mark.parametrize(
    "phrase", ["", "?", "the thing", "unicorn", "not", "or", "'s", "in", "a " * 90]
)
def test_find_best_node_returns_none_for_a_phrase_that_names_nothing(graph, phrase):
    assert find_best_node(graph, phrase) is None


def test_match_relation_descends_as_the_holder_chain_climbs(graph):
    for room in graph.find_nodes_by_property("is_room"):
        expected = {i for i in graph.ids if room in [p.node for p in find_holder_chain(graph, i)]}
        assert match_relation(graph, None, "in", {room.id}) == expected
