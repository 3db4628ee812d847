from pathlib import Path

import pytest

from monitor.errors import MonitorError
from monitor.settings.config import Config, load_config
from monitor.settings.reference import reference

SHIPPED = Path(__file__).parents[2] / "config.yaml"


def test_the_shipped_file_explains_every_setting_at_its_default():
    assert SHIPPED.read_text() == reference(), "run `make config`"
    assert load_config(SHIPPED) == Config()


def test_a_flag_beats_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config().windows.stride is None
    (tmp_path / "config.yaml").write_text("windows:\n  stride: 1\n  per_instrument: true\n")
    assert load_config().windows.stride == 1
    monkeypatch.setenv("MONITOR_WINDOWS__STRIDE", "2")
    assert load_config(flags={"windows.stride": None}).windows.stride == 2
    windows = load_config(flags={"windows.stride": 3}).windows
    assert (windows.stride, windows.per_instrument) == (3, True)


@pytest.mark.parametrize("name", ["MONITOR_NOTIFY__URLS", "MONITOR_ALERTS__MUTED", "MONITOR_NOTIFY"])
def test_a_variable_that_must_be_json_is_named_without_its_value(name, monkeypatch):
    monkeypatch.setenv(name, "json://127.0.0.1/s3cret")
    with pytest.raises(MonitorError, match=f"^{name} must be JSON") as refusal:
        load_config()
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("windows:\n  strid: 5", r"unknown setting windows.strid \(did you mean windows.stride\?\)"),
        ("windows:\n  stride: 0", "windows.stride: Input should be greater than or equal to 1"),
        ("windows:\n  idle_limit: 400", "windows.idle_limit: 400 is not a duration"),
        ("time_zone: Mars", "'Mars' is not a time zone"),
        ("model: a\n  b: [", "line 2: not valid YAML"),
        ("- 1", "expected settings"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(MonitorError, match=f"bad.yaml.*{message}"):
        load_config(tmp_path / "bad.yaml")
