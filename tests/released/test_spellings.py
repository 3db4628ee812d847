"""Release 0.1.0 kept an address as its input spelled it. What it stored must carry on."""

import json
import shutil
from contextlib import closing

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import safetensors.numpy

from monitor import load, load_results
from monitor.behavior.duplicates import DUPLICATE, NEW
from monitor.behavior.intake import Intake
from monitor.kafka.decoding import TopicDecoder
from monitor.kafka.keying import Keying
from monitor.kafka.messages import Messages, TopicPartition
from monitor.kafka.result_rows import rows_of
from monitor.settings.config import Config
from monitor.state import State
from monitor.state.spellings import Spellings
from monitor.texts import hashed
from tests.formats.support import FILL, T, decode
from tests.released.test_format_1 import MODEL, STORED

AS_ADDRESS = "0xAbC" + pl.col("agent").str.encode("hex")


@pytest.fixture
def stored(tmp_path):
    """The released replay, had its agents been addresses with a checksum."""
    folder = shutil.copytree(STORED / "replay", tmp_path / "replay")
    for name in "windows.parquet", "agents.parquet":
        pl.read_parquet(STORED / "replay" / name).with_columns(agent=AS_ADDRESS).write_parquet(folder / name)
    pl.read_ndjson(STORED / "replay/alerts.jsonl").with_columns(agent=AS_ADDRESS).write_ndjson(folder / "alerts.jsonl")
    columns = safetensors.numpy.load((piece := folder / "state/000000.safetensors").read_bytes())
    header = json.loads(columns["header"].tobytes())
    header["agents"] = pl.DataFrame({"agent": header["agents"]}).select(AS_ADDRESS).to_series().to_list()
    safetensors.numpy.save_file(columns | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}, piece)
    return folder


def test_state_carries_on(stored):
    fills = pl.read_parquet(STORED / "later.parquet").with_columns(agent=AS_ADDRESS)
    windows = load(MODEL).replay(fills, warm_start=stored).windows
    expected = pl.read_parquet(STORED / "later-windows.parquet").with_columns(agent=AS_ADDRESS.str.to_lowercase())
    assert sorted(windows["agent", "start_time"].rows()) == sorted(expected["agent", "start_time"].rows())


def test_results_and_so_their_cases_have_todays_spelling(stored):
    results, lines = load_results(stored), (stored / "alerts.jsonl").read_bytes().splitlines()
    for table in results.windows, results.alerts, results.agents, rows_of("alerts", lines):
        assert len(table) and table["agent"].str.starts_with("0xabc").all()


def test_of_several_spellings_one_carries_on_and_none_shares_a_slot():
    spellings = Spellings()
    assert spellings.of(["0xAA", "0xaa", "0xBB", "0xBb\x1fES"]) == ["0xAA", "0xaa", "0xbb", "0xbb\x1fES"]
    assert spellings.of(["0xbb", "0xbB", "0xBB", "0xAA"]) == ["0xBB", "0xbB", "0xbb", "0xAA"]


def test_a_muted_address_stays_muted():
    assert list(Config(alerts={"muted": {"0xAbC": "2027-03-31"}}).alerts.muted) == ["0xabc"]


def test_a_key_may_spell_an_address_as_its_message_does():
    keys, value = (
        pa.chunked_array([[b"0xAbC", b"0xabc", b"0xabd", b"\xff", None]], pa.large_binary()),
        FILL | {"agent": "0xAbC"},
    )
    values = pa.chunked_array([[json.dumps(value).encode()] * 5], pa.large_binary())
    messages = Messages(TopicPartition("fills", 0), keys, values, np.arange(5), np.zeros(5))
    assert TopicDecoder("fills", Config(), keyed=True).decode(messages).events["message"].to_list() == [0, 1]


def test_an_address_stays_in_its_partition_or_its_move_is_told(bare_rig, caplog):
    [claims] = bare_rig.create(partitions=1)
    bare_rig.send([None], [json.dumps({"partition": 0, "agents": ["0xAbC", "0xDeF"]}).encode()])
    with closing(Keying(bare_rig.client, "fills", claims)) as keying:
        keying.catch_up()
        keying.note(0, pl.Series(["0xabc"]))
        assert not caplog.messages
        keying.note(1, pl.Series(["0xdef", "0x123"]))
    assert "1 agents, such as '0xdef', begin a new history in partition 1" in caplog.text


def test_a_fill_that_the_release_remembered_without_its_size_is_still_a_duplicate():
    key, instrument = hashed(pl.Series(["7", "X"])).tolist()
    for part in instrument, T, 2:
        key = ((key ^ key >> 29) * 0xBF58476D1CE4E5B9 + part) % 2**64
    header = json.dumps({"format": 1, "model": "", "agents": ["a"], "instruments": ["X"]}).encode()
    recent = {"_agents": np.zeros(1, np.int16), "_edits": np.array([[0, 0, 1]], np.int32)}
    recent |= {"key": np.array([key], np.uint64), "latest": np.array([T])}
    columns = {f"recent_fills/{name}": column for name, column in recent.items()}
    intake = Intake(state := State(), Config())
    state.restore(safetensors.numpy.save(columns | {"header": np.frombuffer(header, np.uint8)}))
    fills = decode([FILL | {"instrument": "X", "trade_id": number} for number in (7, 8)]).events
    assert intake.take(fills, intake.slots(fills)).verdicts.tolist() == [DUPLICATE, NEW]
