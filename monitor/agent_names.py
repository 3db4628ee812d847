"""The one spelling of an agent's name, under which its state, results and cases are kept."""

import polars as pl

# White space, the NULs of fixed-width columns, and characters without width.
PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\u2060\ufeff"
_NO_BREAK_SPACES = ["\u00a0", "\u2007", "\u202f"]
_ADDRESS = r"^(?:(?:0[xX]|\\x)[0-9a-fA-F]+|[0-9a-fA-F]{40,})$"


def respelled(names: pl.Series) -> pl.Series:
    """Without padding, in plain Unicode, and with hexadecimal addresses in lower case."""
    return with_lower_addresses(in_plain_unicode(names.str.strip_chars(PADDING)))


def respelled_name(name: str) -> str:
    """For a name that a person gave."""
    return str(respelled(pl.Series([name.encode(errors="replace").decode()])).item())


def in_plain_unicode(names: pl.Series) -> pl.Series:
    """Texts that look the same become the same: spaces are plain, and an accent is one character with its letter."""
    return names.str.replace_many(_NO_BREAK_SPACES, [" "]).str.normalize("NFC")


def with_lower_addresses(names: pl.Series) -> pl.Series:
    """The capitals in an address are only a checksum. It may be one part of a joined name, such as wallet/desk."""

    def lowered(name: pl.Expr) -> pl.Expr:
        return pl.when(name.str.contains(_ADDRESS)).then(name.str.to_lowercase()).otherwise(name)

    if names.str.contains("/", literal=True).any():
        return names.str.split("/").list.eval(lowered(pl.element())).list.join("/")
    return names.to_frame().select(lowered(pl.first())).to_series().alias(names.name)
