import errno
import json
import os
import threading
import time
from pathlib import Path

import pytest

from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import Manifest, damaged_files, read_manifest
from qkernel.reporting.store import Part, store_derived, store_parts

pytestmark = pytest.mark.filterwarnings("ignore:moved")


@pytest.fixture
def folders(tmp_path):
    folders = OutputFolders(tmp_path, "t")
    save(folders, a="a1", b="b1")
    return folders


def save(folders, data_hash="h", **contents):
    parts = {name: Part({}, {f"{name}.txt": text}) for name, text in contents.items()}
    with folders.locked():
        store_parts(folders, Manifest("study", {}, 0, data_hash), parts)
        tag = "+".join(contents.values())
        store_derived(
            folders, {"sum.txt": f"sum {tag}"}, {"p.png": f"p {tag}".encode()}, f"r {tag}"
        )


def texts(folder, pattern="*.txt"):
    return sorted(path.read_text() for path in folder.glob(pattern))


def is_intact(folder):
    return not damaged_files(folder, read_manifest(folder))


def test_same_or_further_results_set_nothing_aside(folders):
    save(folders, a="a1", c="c1")
    assert texts(folders.results) == ["a1", "b1", "c1", "sum a1+c1"]
    assert not (folders.results / "earlier").exists()
    assert is_intact(folders.results)


def test_replaced_result_moves_aside_with_what_was_derived_from_it(folders):
    save(folders, a="a2")
    (earlier,) = (folders.results / "earlier").iterdir()
    assert texts(folders.results) == ["a2", "b1", "sum a2"]
    assert texts(earlier, "*[!n]") == ["a1", "p a1+b1", "r a1+b1", "sum a1+b1"]
    assert is_intact(earlier)


def test_results_on_other_data_leave_together(folders):
    save(folders, "other", a="a1")
    assert texts(folders.results) == ["a1", "sum a1"]
    assert list(read_manifest(folders.results).parts) == ["a"]


def test_edited_and_foreign_files_survive(folders):
    (folders.results / "notes.txt").write_text("notes")
    (folders.results / "c.txt").write_text("in the way")
    folders.report.write_text("my remarks")
    save(folders, c="c1")
    assert texts(folders.results, "earlier/*/*") == ["in the way", "my remarks"]
    assert (folders.results / "notes.txt").read_text() == "notes"


def test_damaged_result_is_not_kept(folders):
    (folders.results / "b.txt").write_text("edited")
    save(folders, a="a1")
    assert texts(folders.results) == ["a1", "sum a1"]
    assert "edited" in texts(folders.results, "earlier/*/*.txt")


@pytest.mark.parametrize("failing_call", range(2))
def test_full_disk_changes_nothing(folders, monkeypatch, failing_call):
    before, calls = set(folders.root.rglob("*")), iter(range(99))

    def fsync(_):
        if next(calls) == failing_call:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        save(folders, a="a2")
    assert set(folders.root.rglob("*")) == before
    assert is_intact(folders.results)


@pytest.mark.parametrize("last_rename", range(7))
def test_interruption_loses_nothing_and_the_next_run_succeeds(folders, monkeypatch, last_rename):
    rename, calls = Path.replace, iter(range(99))

    def replace(path, target):
        if next(calls) == last_rename:
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(KeyboardInterrupt):
        save(folders, a="a2")
    save(folders, a="a2")
    assert is_intact(folders.results)
    assert texts(folders.results) == ["a2", "b1", "sum a2"]
    assert "a1" in texts(folders.results, "earlier/*/*.txt")


def test_second_run_on_a_tag_waits(folders):
    second = threading.Thread(target=save, args=(folders,), kwargs={"c": "c1"})
    with folders.locked():
        second.start()
        time.sleep(0.3)
        assert not (folders.results / "c.txt").exists()
    second.join()
    assert "c1" in texts(folders.results)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format_version 2"),
        ({"plots": {"../../mine.txt": "0"}}, "damaged"),
        ({"parts": []}, "damaged"),
    ],
)
def test_unreadable_manifest_stops_the_run(folders, change, message):
    path = folders.results / "MANIFEST.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        save(folders, a="a2")
    assert "a1" in texts(folders.results)
