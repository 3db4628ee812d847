"""The HTML page, with its styles, scripts and plotting library inside it."""

import base64
import gzip
import hashlib
from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import msgspec
import numpy as np
import polars as pl

_ASSETS = Path(__file__).parent / "assets"
# The scripts share one scope, and load in this order.
_SCRIPTS = ("lib/*.js", "widgets/*.js", "views/*.js", "app.js")


def html(parts: Mapping[str, Callable[[], object]]) -> str:
    """`parts` make the data by name. Without any, the page asks its server for them."""
    plotly = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    scripts = '"use strict";\n' + "".join(_joined(f"scripts/{pattern}") for pattern in _SCRIPTS)
    # The browser itself sees to it that no other script runs, and that nothing leaves the page.
    policy = (
        f"default-src 'none'; script-src {_fingerprint(plotly)} {_fingerprint(scripts.encode())}; "
        f"style-src 'unsafe-inline'; img-src data:; connect-src '{'none' if parts else 'self'}'; "
        "base-uri 'none'; form-action 'none'"
    )
    blocks = [_block("plotly", _gzipped(plotly)), *(_block(f"part-{n}", packed(make())) for n, make in parts.items())]
    template = Template(_joined("page.html"))
    return template.substitute(policy=policy, styles=_joined("styles/*.css"), blocks="".join(blocks), scripts=scripts)


def packed(part: object) -> bytes:
    """Gzipped JSON. A table becomes its columns, with times in milliseconds; NaN becomes null."""
    return _gzipped(msgspec.json.encode(part, enc_hook=_plain))


def rounded(table: pl.DataFrame, digits: int = 3) -> pl.DataFrame:
    """Digits that no chart shows would be most of a report's size."""
    lists = pl.selectors.list(pl.selectors.float()).list.eval(pl.element().round_sig_figs(digits))
    return table.with_columns(pl.selectors.float().cast(pl.Float64).round_sig_figs(digits), lists)


def _plain(value: Any) -> Any:
    if isinstance(value, pl.DataFrame):
        return value.with_columns(pl.selectors.datetime().dt.epoch("ms")).to_dict(as_series=False)
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return pl.Series(value.ravel(), dtype=pl.Float64).round_sig_figs(4).to_numpy().reshape(value.shape).tolist()
    return value.tolist()


def _gzipped(content: bytes) -> bytes:
    return gzip.compress(content, compresslevel=4, mtime=0)


def _block(name: str, gzipped: bytes) -> str:
    return f'<script type="application/gzip" id="{name}">{base64.b64encode(gzipped).decode()}</script>\n'


def _joined(pattern: str) -> str:
    return "".join(path.read_text("utf-8") for path in sorted(_ASSETS.glob(pattern)))


def _fingerprint(script: bytes) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script).digest()).decode()}'"
