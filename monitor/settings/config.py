"""The configuration: a flag beats an environment variable, which beats the file, which beats the default."""

import difflib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from monitor.errors import MonitorError
from monitor.settings.alerts import AlertSettings
from monitor.settings.base import Section
from monitor.settings.books import BookSettings
from monitor.settings.cases import CaseSettings, NotifySettings
from monitor.settings.clusters import ClusterSettings
from monitor.settings.input import InputSettings, TimeZone
from monitor.settings.kafka import KafkaSettings
from monitor.settings.notices import NoticeSettings
from monitor.settings.service import ServiceSettings
from monitor.settings.training import TrainingSettings
from monitor.settings.windows import WindowSettings

DEFAULT_FILE = Path("config.yaml")


class Config(Section):
    model: Path = Path("model")
    """The model folder, where `--model` is not given."""
    time_zone: TimeZone = "UTC"
    """The market's time zone, which defines days, routines and plots. Left at UTC, it follows the model.

    To have UTC in spite of the model, write Etc/UTC.
    """
    input: InputSettings = Field(default_factory=InputSettings)
    windows: WindowSettings = Field(default_factory=WindowSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    clusters: ClusterSettings = Field(default_factory=ClusterSettings)
    books: BookSettings = Field(default_factory=BookSettings)
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    notices: NoticeSettings = Field(default_factory=NoticeSettings)
    cases: CaseSettings = Field(default_factory=CaseSettings)
    notify: NotifySettings = Field(default_factory=NotifySettings)
    kafka: KafkaSettings = Field(default_factory=KafkaSettings)
    service: ServiceSettings = Field(default_factory=ServiceSettings)


def load_config(path: Path | None = None, flags: Mapping[str, object] | None = None) -> Config:
    """`flags` maps dotted names, such as `kafka.bootstrap_servers`, to values; None means not given."""
    if path is None and DEFAULT_FILE.is_file():
        path = DEFAULT_FILE
    values = _merged(_from_file(path) if path else {}, _from_environment())
    for name, value in (flags or {}).items():
        if value is not None:
            nested: Any = value
            for part in reversed(name.split(".")):
                nested = {part: nested}
            values = _merged(values, nested)
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise MonitorError(f"{path or 'settings'}: " + "; ".join(map(_explained, error.errors()))) from None


def _from_file(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(path.read_bytes())
    except yaml.MarkedYAMLError as error:  # Its own text quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise MonitorError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise MonitorError(f"{path}: not valid YAML; save it as UTF-8 ({error})") from None
    if not isinstance(values or {}, dict):
        raise MonitorError(f"{path}: expected settings as `name: value` lines")
    return {name: value for name, value in (values or {}).items() if value is not None}


def _from_environment() -> dict[str, Any]:
    class Environment(BaseSettings, Config):
        model_config = SettingsConfigDict()

    try:
        return EnvSettingsSource(Environment, env_prefix="MONITOR_", env_nested_delimiter="__")()
    except SettingsError as error:  # It names only the section. The value may be a secret, so it is not quoted.
        given = getattr(error.__cause__, "doc", None)
        names = (name for name, value in os.environ.items() if value == given and name.upper().startswith("MONITOR_"))
        example = """'["a", "b"]' or '{"a": 1}'"""
        raise MonitorError(f"{next(names, 'a MONITOR_ variable')} must be JSON, such as {example}") from None


def _merged(base: Any, override: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return base | {name: _merged(base.get(name), value) for name, value in override.items()}


def _explained(error: ErrorDetails) -> str:
    name = ".".join(map(str, error["loc"]))
    if error["type"] != "extra_forbidden":
        return f"{name}: {error['msg'].removeprefix('Value error, ')}"
    likely = difflib.get_close_matches(name, _names(Config()), n=1)
    return f"unknown setting {name}" + (f" (did you mean {likely[0]}?)" if likely else "")


def _names(section: BaseModel) -> list[str]:
    inner = [f"{name}.{rest}" for name, value in section if isinstance(value, BaseModel) for rest in _names(value)]
    return [*type(section).model_fields, *inner]
