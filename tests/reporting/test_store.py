import errno
import itertools
import json
import os
import re
import shutil
import threading
import time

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


def contents(root):
    """Every file and folder, hidden ones too. Times are taken out of the folders' names."""
    return {
        re.sub(r"\d{8}T\d{6}Z-\d+", "TIME", path.relative_to(root).as_posix()): (
            path.is_file() and path.read_bytes()
        )
        for path in root.rglob("*")
        if path.name != ".lock"
    }


def before_each_write(patch, action):
    """Call `action` before each step that changes the disk."""

    def preceded(step):
        def run(*args, **kwargs):
            action()
            return step(*args, **kwargs)

        return run

    for name in ["fsync", "replace", "mkdir"]:
        patch.setattr(os, name, preceded(getattr(os, name)))


NEW_RUNS = [
    {"a": "a2"},  # replaces a result
    {"c": "c1"},  # adds one
    {"data_hash": "other", "a": "a1"},  # replaces them all
]


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
@pytest.mark.parametrize("new_run", NEW_RUNS)
def test_a_failure_at_any_write_leaves_the_earlier_run(folders, new_run, error):
    folders.report.write_text("my remarks")
    before = contents(folders.root)
    for failing in itertools.count():
        steps = itertools.count()

        def fail_once(steps=steps, failing=failing):
            if next(steps) == failing:
                raise error

        with pytest.MonkeyPatch.context() as patch:
            before_each_write(patch, fail_once)
            try:
                save(folders, **new_run)
            except type(error):
                pass
            else:
                if next(steps) <= failing:
                    break
                # `mkdir` of a folder that exists may fail unnoticed. Start again from the old run.
                patch.undo()
                restore(folders.root, before)
        assert contents(folders.root) == before
    assert failing > 20
    assert is_intact(folders.results)


def restore(root, files):
    shutil.rmtree(root)
    for name, content in sorted(files.items()):
        if content is False:
            (root / name).mkdir(parents=True)
        else:
            (root / name).write_bytes(content)


@pytest.mark.parametrize("new_run", NEW_RUNS)
def test_a_kill_at_any_write_is_undone_by_the_next_command(folders, tmp_path_factory, qke, new_run):
    before = contents(folders.root)
    moments = []
    is_copying = False

    def copy_the_disk():
        """What a kill at this moment would leave."""
        nonlocal is_copying
        if not is_copying:
            is_copying = True
            moments.append(shutil.copytree(folders.root, tmp_path_factory.mktemp("kill") / "root"))
            is_copying = False

    with pytest.MonkeyPatch.context() as patch:
        before_each_write(patch, copy_the_disk)
        save(folders, **new_run)
    assert len(moments) > 20
    for root in moments:
        assert qke("verify", root / "results_t").status == 0
        assert visible(contents(root)) == visible(before)


def visible(files):
    return {name: content for name, content in files.items() if content and "/." not in name}


def test_a_failure_between_results_and_report_leaves_the_earlier_run(folders):
    before = contents(folders.root)
    with pytest.raises(MemoryError), folders.locked():
        store_parts(folders, Manifest("study", {}, 0, "h"), {"a": Part({}, {"a.txt": "a2"})})
        raise MemoryError
    assert contents(folders.root) == before


def test_plots_on_another_disk(folders, monkeypatch):
    rename = os.replace

    def within_one_disk(source, destination):
        if ("plots_t" in str(source)) != ("plots_t" in str(destination)):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, destination)

    monkeypatch.setattr(os, "replace", within_one_disk)
    save(folders, a="a2")
    assert texts(folders.results, "earlier/*/p.png") == ["p a1+b1"]
    assert texts(folders.plots, "*") == ["p a2"]


@pytest.mark.parametrize("name", ["mine.txt", "results_t/../mine.txt"])
def test_undoing_touches_only_the_runs_own_folders(folders, name):
    (folders.root / "mine.txt").write_text("mine")
    (folders.results / ".undo").mkdir()
    (folders.results / ".undo/log.json").write_text(json.dumps({"originals": [[name, None]]}))
    with pytest.raises(ValueError, match="another folder"):
        save(folders, a="a2")
    assert (folders.root / "mine.txt").read_text() == "mine"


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
