"""A replay changes its folder wholly or not at all, and only in its own files."""

import shutil
from pathlib import Path

import pytest

import monitor
from monitor.replay import commit
from tests.released.test_format_1 import MODEL
from tests.replay.support import assert_same


def test_a_forgotten_append_does_not_replace_a_history(job, days):
    job.nights(days[:2])
    before = job.contents()
    with pytest.raises(monitor.MonitorError, match="add --append"):
        job.model.replay_to(job.out, days[2])
    assert job.contents() == before


class CutOffError(BaseException):
    pass


@pytest.mark.parametrize("way", ["append", "replace"])
def test_being_cut_off_at_any_step_of_the_swap_leaves_the_old_results_or_the_new(job, days, way, monkeypatch):
    job.model.replay_to(first := job.folder / "first", days[:5], report=False)
    old, new = job.model.replay(days[:5]), job.model.replay(days if way == "append" else days[5:])
    originals, outcomes = {name: getattr(Path, name) for name in ("rename", "replace", "unlink")}, []

    def dying(name, left):
        def step(path, *arguments, **options):
            left[0] -= ".draft" not in str(path.parent)
            if left[0] < 0:  # From here on nothing works, as after kill -9.
                raise CutOffError
            return originals[name](path, *arguments, **options)

        return step

    while "finished" not in outcomes:
        shutil.rmtree(job.out, ignore_errors=True)
        shutil.copytree(first, job.out)
        with monkeypatch.context() as patch:
            left = [len(outcomes)]
            for name in originals:
                patch.setattr(Path, name, dying(name, left))
            patch.setattr(commit, "FileLock", lambda path, timeout: NoLock())
            try:
                job.model.replay_to(job.out, days[5], append=way == "append", report=False)
                outcomes.append("finished")
            except CutOffError:
                outcomes.append("cut off")
        assert_same(job.out, new if len(outcomes) > 1 else old)
    assert len(outcomes) > 8


class NoLock:
    """The system frees a dead process's lock."""

    def acquire(self): ...
    def release(self): ...


def test_a_second_job_on_the_same_folder_is_refused(job, days):
    job.nights(days[:1])
    with commit.locked(job.out), pytest.raises(monitor.MonitorError, match="another replay is writing"):
        job.run(days[1])
    assert job.run(days[1]).run["windows"]


def test_no_input_and_no_file_of_the_users_is_replaced(job, days, market):
    job.model.replay_to(job.out, days[0], report=False)
    books = Path(shutil.copy(market / "books.parquet", job.out))
    mine = [
        books,
        *(job.out / name for name in ("model/notes.txt", "state/notes.txt", "model/weights-0123456789ab.safetensors")),
    ]
    for path in mine[1:]:
        path.write_text("mine")
    before = [path.read_bytes() for path in mine]
    for given in books, market / "books.parquet":
        with pytest.raises(monitor.MonitorError, match=r"books\.parquet would be replaced"):
            job.model.replay_to(job.out, days[1], books=given)
    with pytest.raises(monitor.MonitorError, match="is an input"):
        job.model.replay_to(job.out, [days[1], job.out / "windows.parquet"])
    monitor.load(MODEL).replay_to(job.out, days[1])
    assert [path.read_bytes() for path in mine] == before
    assert len(list(job.out.glob("model/*.safetensors"))) == 2


@pytest.mark.parametrize("name", ["report.html", "books.parquet"])
def test_a_file_that_the_user_saved_over_a_result_is_not_replaced(job, days, market, name):
    job.model.replay_to(job.out, days[0], books=market / "books.parquet")
    shutil.copy(market / "books.parquet", job.out / name)
    with pytest.raises(monitor.MonitorError, match=f"{name} would be replaced"):
        job.model.replay_to(job.out, days[1], books=market / "books.parquet")
