import pytest

from spice_ros.graph.morphology import is_plural, singularize_name, strip_plural_suffix


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("coffee mugs", "coffee mug"),
        ("boxes of matches", "box of matches"),
        ("vases", "vase"),
        ("shelves", "shelf"),
        ("cup of beans", "cup of beans"),
        ("glass", "glass"),
        ("cactus", "cactus"),
    ],
)
def test_singularize_name_changes_only_a_plural_head_noun(name, expected):
    assert singularize_name(name) == expected


def test_strip_plural_suffix_removes_only_a_single_s():
    assert list(map(strip_plural_suffix, ["cups", "glass", "men"])) == ["cup", "glass", "men"]


def test_is_plural_accepts_irregular_nouns_and_rejects_singular_suffixes():
    assert list(filter(is_plural, ["cups", "men", "bus", "glass", "cup"])) == ["cups", "men"]
