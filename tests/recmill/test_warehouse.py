import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from recmill.errors import InputError
from recmill.warehouse import Output, Warehouse, replacing


def writing(text):
    def build(folder):
        (folder / "file").write_text(text)
        return Output(folder, meta={"text": text})

    return build


def test_only_what_is_missing_or_stale_is_built(tmp_path):
    warehouse, asked = Warehouse(tmp_path), []

    def build(keys, folder):
        asked.append(keys)
        return dict.fromkeys(keys, Output(folder))

    for wanted in [{"a": "1", "b": "1"}, {"a": "1", "b": "2", "c": "1"}, {"a": "1", "b": "1"}]:
        assert warehouse.ensure_all("t", wanted, build).keys() == wanted.keys()
    assert asked == [["a", "b"], ["b", "c"]]


def test_a_failed_build_leaves_nothing(tmp_path):
    def build(folder):
        writing("half")(folder)
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        Warehouse(tmp_path).ensure("t", "a", "1", build)
    assert not list(tmp_path.rglob("file"))
    assert Warehouse(tmp_path).ensure("t", "a", "1", writing("whole")).meta == {"text": "whole"}


def test_the_first_writer_wins_even_without_a_shared_lock(tmp_path):
    warehouse = Warehouse(tmp_path)

    def slow(keys, folder):
        warehouse.ensure("t", "a", "1", writing("first"))
        return {"a": writing("second")(folder)}

    assert warehouse.ensure_all("t", {"a": "1"}, slow)["a"].meta == {"text": "first"}


def test_parallel_builders_get_one_output(tmp_path):
    def ensure(n):
        return Warehouse(tmp_path).ensure("t", "a", "1", writing(str(n))).path

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(ensure, range(8)))) == 1


def test_a_home_can_be_moved_but_not_read_by_an_older_release(tmp_path):
    Warehouse(tmp_path / "old").ensure("t", "a", "1", writing("kept"))
    warehouse = Warehouse((tmp_path / "old").rename(tmp_path / "new"))
    assert (warehouse.find("t", "a", "1").path / "file").read_text() == "kept"
    (manifest,) = tmp_path.rglob("1.json")
    manifest.write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="newer recmill"):
        warehouse.find("t", "a", "1")


def test_a_failed_replacement_keeps_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "out") as draft:
        draft.write_text("new")
        raise ZeroDivisionError
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
