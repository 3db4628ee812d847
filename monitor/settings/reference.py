"""Prints `config.yaml` from the settings' own definitions: `python -m monitor.settings.reference`."""

import textwrap
from collections.abc import Iterator

import yaml
from pydantic import BaseModel

from monitor.settings.config import Config

HEADER = """\
# Every setting, at its default. `monitor` reads ./config.yaml if there is one, or the file named by --config;
# a file needs only the settings that it changes. A flag beats an environment variable, which beats the file.
# In the environment, `windows.stride` is MONITOR_WINDOWS__STRIDE. Durations have a unit: ms, s, m, h or d.
"""


def reference() -> str:
    return HEADER + "\n" + "\n".join(_lines(Config())) + "\n"


def _lines(section: BaseModel) -> Iterator[str]:
    values = section.model_dump(mode="json", by_alias=True)
    for (name, field), key in zip(type(section).model_fields.items(), values, strict=True):
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            yield from ("", *_comment(field.description or value.__doc__), f"{key}:")
            yield from (textwrap.indent(line, "  ") for line in _lines(value))
        else:
            yield from _comment(field.description)
            yield yaml.safe_dump({key: values[key]}, sort_keys=False, allow_unicode=True).rstrip()


def _comment(text: str | None) -> list[str]:
    if not text:
        raise ValueError("every setting needs a docstring")
    return textwrap.wrap(" ".join(text.split()), 114, initial_indent="# ", subsequent_indent="# ")


if __name__ == "__main__":
    print(reference(), end="")
