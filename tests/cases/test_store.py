"""The store as a stored format."""

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from monitor.cases import filing, tables
from monitor.cases.actions import Take, act
from monitor.cases.inserting import insert
from monitor.cases.reading import Filter, queue_figures, whole_case
from monitor.cases.store import Store
from monitor.errors import MonitorError
from monitor.migrations.cases import FORMAT, VERSION_TABLE
from monitor.settings.cases import CaseSettings
from tests.cases.support import FIRST, case_of, close, file, listed
from tests.kafka.broker import free_port
from tests.web.results import alert


def test_the_migrations_make_todays_tables_and_a_later_format_is_refused(store, open_store):
    with store.writing() as db:
        context = MigrationContext.configure(db, opts={"version_table": VERSION_TABLE})
        assert context.get_current_revision() == str(FORMAT)
        assert compare_metadata(context, tables.metadata) == []
        db.execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '{FORMAT + 1}'"))
    with pytest.raises(MonitorError, match=f"format {FORMAT + 1}, which needs a newer monitor"):
        open_store()


def test_the_database_itself_refuses_to_change_the_record(store):
    file(store, alert("a"))
    for table in (tables.log, tables.findings, tables.runs):
        for change in (table.delete(), table.update().values(id=table.c.id)):
            with pytest.raises(MonitorError, match="never changed"), store.writing() as db:
                db.execute(change)


def test_a_failure_in_mid_batch_files_nothing_and_the_retry_everything(store, monkeypatch):
    def save_and_fail(self, save=filing.Filing.save):
        save(self)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(filing.Filing, "save", save_and_fail)
        file(store, alert("a"), alert("b"))
    assert listed(store) == []
    file(store, alert("a"), alert("b"))
    assert len(listed(store)) == 2


def test_queues_in_one_database_are_apart(store, open_store):
    with pytest.raises(MonitorError, match="no such cases; its queues are orders"):
        open_store("trial", create=False)
    trial = open_store("trial")
    file(store, alert("a", instruments=["X"]))
    file(trial, alert("a", instruments=["X"]), alert("b", instruments=["Y"]))
    assert [queue_figures(each, Filter())["instruments"] for each in (store, trial)] == [["X"], ["X", "Y"]]
    assert (len(listed(store)), len(listed(trial))) == (1, 2)
    with pytest.raises(MonitorError, match="no case"):
        act(trial, case_of(store, "a")["id"], Take(), FIRST)


def test_postgresql_knows_the_size_of_its_tables_right_after_many_alerts(postgresql):
    with Store.of_name("orders", CaseSettings(database=postgresql.new_database())) as store:
        file(store, *(alert(f"a{number}\t\\N") for number in range(600)))
        with store.reading() as db:
            assert db.scalar(sa.text("SELECT reltuples FROM pg_class WHERE relname = 'cases'")) == 600
        assert case_of(store, "a7\t\\N")["lead"]["agent"] == "a7\t\\N"
        with pytest.raises(MonitorError, match=r"the case store .* duplicate key"), store.writing() as db:
            insert(db, tables.runs, [{"id": "same", "record": {}}] * 2)


def test_a_database_takes_over_the_cases_of_the_file_once(postgresql, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = CaseSettings(database=postgresql.new_database())
    with Store.of_name("orders", CaseSettings()) as alone, Store.of_name("trial", settings) as other:
        file(other, alert("a"))
        file(alone, alert("a"), alert("b"))
        case = close(alone, "a")
        for _ in range(2):
            with Store.of_name("orders", settings) as team:
                file(team, alert("a"), alert("b"))
                assert (listed(team), whole_case(team, case)) == (listed(alone), whole_case(alone, case))


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("s3cret", "not an address"),
        ("mysql://a:s3cret@127.0.0.1/b", "neither PostgreSQL"),
        ("sqlite://", "nor an SQLite file"),
        ("postgresql://a:x@s3cret@127.0.0.1/b", "%40"),
        ("postgresql://a:s3cret@127.0.0.1:{port}/b?password=s3cret", "127.0.0.1.*refused"),
        ("sqlite:///{folder}/damaged", "damaged: file is not a database"),
    ],
)
def test_a_bad_address_is_named_without_its_password(address, cause, tmp_path):
    (tmp_path / "damaged").write_text("text " * 100)
    with pytest.raises(MonitorError, match=cause) as refusal:
        Store.of_name("orders", CaseSettings(database=address.format(port=free_port(), folder=tmp_path)))
    assert "s3cret" not in str(refusal.value)
