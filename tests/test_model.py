import dataclasses
import json
import shutil

import pytest

from monitor.errors import MonitorError
from monitor.model import Model
from monitor.settings.config import Config
from monitor.settings.windows import WindowSettings


@pytest.fixture
def folder(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "model")


def edit_manifest(folder, **changes):
    manifest = folder / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-40])


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no model here"),
        (lambda folder: cut_short(folder / "model.json"), "damaged"),
        (lambda folder: (folder / "model.json").write_text("[]"), "damaged"),
        (lambda folder: cut_short(*folder.glob("*.safetensors")), "damaged"),
        (lambda folder: flip_a_bit(*folder.glob("*.safetensors")), "damaged"),
        (lambda folder: next(folder.glob("*.safetensors")).unlink(), "damaged"),
        (lambda folder: edit_manifest(folder, maps={}), "damaged"),
        (lambda folder: edit_manifest(folder, id="x"), "damaged"),
        (lambda folder: edit_manifest(folder, format=99), "needs a newer monitor"),
    ],
)
def test_a_missing_or_damaged_model_is_named(folder, damage, message):
    damage(folder)
    with pytest.raises(MonitorError, match=f"{folder}.*{message}"):
        Model.load(folder)


def test_a_model_keeps_its_id_when_saved_again(folder, tmp_path):
    model = Model.load(folder)
    dataclasses.replace(model, record={}).save(tmp_path / "copy")
    assert Model.load(tmp_path / "copy").id == model.id


def test_a_model_stores_the_detectors_constants_and_its_id_covers_each(folder):
    model = Model.load(folder)
    calibration, ids = model.behavior.calibration, {model.id}
    stored = json.loads((folder / "model.json").read_text())["behavior"]["calibration"]["rules"]
    assert stored == list(calibration.rules) and len(stored) <= 12
    for name, value in calibration.rules._asdict().items():
        changed = dataclasses.replace(calibration, rules=calibration.rules._replace(**{name: value + 1}))
        ids.add(dataclasses.replace(model, behavior=dataclasses.replace(model.behavior, calibration=changed)).id)
    assert len(ids) == 1 + len(stored)


def test_saving_replaces_the_model_and_nothing_else(folder):
    (folder / "notes.txt").write_text("mine")
    dataclasses.replace(Model.load(folder), maps={}).save(folder)
    assert Model.load(folder).maps == {}
    assert len(list(folder.glob("*.safetensors"))) == 1
    assert (folder / "notes.txt").read_text() == "mine"


def test_an_interrupted_save_leaves_the_old_model(folder):
    old = Model.load(folder)
    (folder / ".model.json.partial").mkdir()
    with pytest.raises(IsADirectoryError):
        dataclasses.replace(old, maps={}).save(folder)
    assert Model.load(folder).id == old.id


def test_settings_at_their_defaults_follow_the_model(folder):
    model = dataclasses.replace(Model.load(folder), time_zone="Europe/Paris", windows=WindowSettings(end_with_day=True))
    config = model.configure(Config(windows={"stride": 5}))
    assert (config.time_zone, config.windows) == ("Europe/Paris", WindowSettings(end_with_day=True, stride=5))
    with pytest.raises(MonitorError, match="trained on windows of 50"):
        model.configure(Config(windows={"length": 20}))
