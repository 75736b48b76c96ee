import pytest

from spice_ros.graph.labels import normalize_labels
from spice_ros.parser.context_selection import PromptContext
from spice_ros.parser.decoding.name_constraint import NameConstraint
from spice_ros.parser.notation import NodeReference, parse_program

CONTEXT = PromptContext(
    focus=parse_program("table 1"),
    node_ids={NodeReference(name): 1 for name in ("table 1", "room 204", "coffee mugs")},
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("room three oh two", "room 302"),
        ("room two hundred and four", "room 204"),
        ("room one twenty-three is free", "room 123 is free"),
        ("room number 2 0 4", "room 204"),
        ("rack a 4 and rack a three", "rack a4 and rack a3"),
        ("bay twelve b's door", "bay 12b's door"),
        ("room twelve b contains a sink", "room 12b contains a sink"),
        ("bed one needs towels", "bed 1 needs towels"),
        ("in room four a table stands", "in room 4 a table stands"),
        ("the kitchen one is here", None),
        ("i gave tom two.", None),
        ("bay 3-2 is free", None),
        ("beds one two and three", None),
        ("the red one is here", None),
        ("put on the shelf two cups", None),
        ("on the shelf a, um, box", None),
        ("it costs 2.50 now", None),
    ],
)
def test_normalize_labels_rewrites_only_labels(text, expected):
    assert normalize_labels(text) == (expected or text)


@pytest.mark.parametrize(
    ("text", "allowed", "rejected"),
    [
        ("The needles are in cupboard A.", "needles,cupboard a", "syringes,cupboard,cupboard d"),
        ("The fan is in room two oh five.", "fan,room 205", "room,room 204"),
        ("It is next to table 2.", "table 1,table 2", "table,table 3"),
        ("Room 206 needs towels.", "room 206", "room,room 204"),
        ("Printer B two jammed.", "printer b2", "printer b3"),
        ("The hammer is in bin four.", "bin 4", "bin,bin four"),
        ("One of the mugs is Anna's.", "coffee mug,anna", "cup"),
        ("A hotdog on the sidewlak.", "hot dog,sidewalk", "street"),
    ],
)
def test_name_constraint_allows_only_uttered_or_shown_names(text, allowed, rejected):
    constraint = NameConstraint(CONTEXT, text)
    for name in allowed.split(","):
        assert constraint.allows_name(name), name
        assert all(constraint.allows_prefix(f" {name[:end]}") for end in range(len(name) + 1))
    assert not any(map(constraint.allows_name, rejected.split(",")))
