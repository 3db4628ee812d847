"""Finding the secrets among settings, and keeping them out of text."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, SecretStr

_SECRET_NAME = re.compile(r"password|passphrase|secret|credentials$|token$|pem$|key$|config$|proxy|user.info", re.I)


def _with_secrets_hidden(options: dict[str, Any]) -> dict[str, Any]:
    for name, value in options.items():
        if value is None or isinstance(value, dict):
            raise ValueError(f"{name} needs a value: write each option as one `full.name: value` line")
        if _SECRET_NAME.search(name) and not isinstance(value, SecretStr):
            options[name] = SecretStr(str(value))
    return options


Options = Annotated[dict[str, Any], AfterValidator(_with_secrets_hidden)]
"""A library's own settings. Their names tell which are secrets."""


def revealed(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: v.get_secret_value() if isinstance(v, SecretStr) else v for name, v in options.items()}


def secrets_in(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr) and value:
        yield value.get_secret_value()
    elif isinstance(value, BaseModel | dict):
        yield from secrets_in(list(dict(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_in(item)


def blanked(text: str, secrets: Collection[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):  # One secret may contain another.
        text = text.replace(secret, "***")
    return text
