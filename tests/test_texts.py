import random

import polars as pl
import pytest

from monitor.formats.parsing.spans import Spans
from monitor.texts import hashed


def texts_and_column(seed):
    """The column is a slice of several chunks, and its nulls hide old texts."""
    rng = random.Random(seed)
    letters = rng.sample("ab0.+ é😀", 4)
    texts = ["".join(rng.choices(letters, k=rng.choice([0, 1, 4, 5, 11, 12, 13, 20, 900]))) for _ in range(600)]
    column = pl.concat([pl.Series(texts[:300]), pl.Series(texts[300:])], rechunk=False)
    hidden = [rng.random() < 0.1 for _ in texts]
    column = pl.select(pl.when(~pl.Series(hidden)).then(column)).to_series()
    return [None if hide else text for text, hide in zip(texts, hidden, strict=True)][7:], column[7:]


def test_hashes_are_fnv_1a_for_ever():
    texts = pl.Series(["skipped", "a", "foobar", "chongo was here!\n", "", None])[1:]
    assert hashed(texts).tolist() == [0xAF63DC4C8601EC8C, 0x85944171F73967E8, 0x46810940EFF5F915, 0, 0]


@pytest.mark.parametrize("seed", range(4))
def test_a_hash_depends_on_the_text_alone_and_on_all_of_it(seed):
    texts, column = texts_and_column(seed)
    hashes = hashed(column).tolist()
    assert hashes == [hashed(pl.Series([text], dtype=pl.String))[0] for text in texts]
    assert len(set(hashes)) == len({text or "" for text in texts})


@pytest.mark.parametrize("seed", range(4))
def test_texts_are_found_as_they_are(seed):
    texts, column = texts_and_column(seed)
    spans = Spans.of_text(column)
    assert [spans.text(row) if present else None for row, present in enumerate(spans.present)] == texts
