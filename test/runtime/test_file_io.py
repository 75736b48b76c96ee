import pytest

from spice_ros.errors import SpiceError
from spice_ros.runtime.file_io import read_numbered_lines, replace_atomically


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.npz").write_text("old")
    return tmp_path / "model.npz"


def test_replace_atomically_replaces_on_exit_and_removes_other_files(path):
    with replace_atomically(path) as temporary_path:
        assert temporary_path.name == path.name
        temporary_path.touch(mode=0o600)
        temporary_path.write_text("new")
        temporary_path.with_suffix(".lock").touch()
        assert path.read_text() == "old"
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
    assert list(path.parent.iterdir()) == [path]


def test_replace_atomically_keeps_the_original_on_failure(path):
    with pytest.raises(KeyboardInterrupt), replace_atomically(path) as temporary_path:
        temporary_path.write_text("incomplete")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_read_numbered_lines_skips_bom_and_blank_lines(path):
    path.write_bytes(" first \r\n\r\nthird".encode("utf-8-sig"))
    assert list(read_numbered_lines(path)) == [(1, "first"), (3, "third")]


def test_read_numbered_lines_rejects_other_encodings(path):
    path.write_bytes("first".encode("utf-16"))
    with pytest.raises(SpiceError, match="is not UTF-8 text"):
        list(read_numbered_lines(path))
