"""The loops that we wrote, against the standard library."""

import csv
import io
import json
import random
import re
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest

from monitor.formats.parsing import csv_cells, fix_tags, json_values
from monitor.formats.parsing.iso import parse_iso
from monitor.formats.parsing.spans import Spans
from monitor.formats.rows import open_records
from monitor.formats.sources import Lines

LETTERS = 'ab1 ,;"\\/{}[]:é€😀\t'


def word(rng, letters=LETTERS):
    return "".join(rng.choices(letters, k=rng.choice([0, 1, 3, 11, 12, 13, 40])))


def value(rng, depth=0):
    choice = rng.randrange(6 if depth < 4 else 4)
    if choice == 4:
        return [value(rng, depth + 1) for _ in range(rng.randrange(4))]
    if choice == 5:
        return {word(rng): value(rng, depth + 1) for _ in range(rng.randrange(4))}
    return [word(rng), rng.randrange(-(10**25), 10**25), rng.gauss(0, 1) ** 61, rng.choice([True, False, None])][choice]


def dumped(rng, thing):
    return json.dumps(thing, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1])).encode()


def damaged(rng, text):
    at = rng.randrange(len(text))
    byte = bytes([rng.choice(b'",:{}[]\\ 0-e.nu\xff\x01')])
    return rng.choice([text[:at], text[:at] + text[at + 1 :], text[:at] + byte + text[at:], text + byte]).strip(b"\x01")


def loaded(text, kind):
    try:
        thing = json.loads(text.decode())
    except ValueError:
        return None
    return thing if isinstance(thing, kind) else None


def parsed(spans, row):
    return json.loads(spans.data[spans.starts[row] : spans.ends[row]]) if spans.present[row] else None


@pytest.mark.parametrize("seed", range(3))
def test_objects_get_the_verdict_and_values_of_json_loads(seed):
    rng = random.Random(seed)
    things = [{key: value(rng) for key in rng.sample("xyzé", rng.randrange(5))} for _ in range(3000)]
    texts = [damaged(rng, text) if rng.random() < 0.6 else text for text in (dumped(rng, each) for each in things)]
    rows, records = open_records(Spans.of(texts), str)
    found = json_values.every(records, ["x", "y"], rows)
    expected = [loaded(text, dict) for text in texts]
    assert rows.out.tolist() == [each is None for each in expected]
    assert 500 < rows.out.sum() < 2500
    for row, each in enumerate(expected):
        for key in "xy":
            if key in (each or {}):
                assert parsed(found[key], row) == each[key]


@pytest.mark.parametrize("seed", range(3))
def test_objects_that_repeat_their_keys_are_checked_as_strictly(seed):
    rng = random.Random(seed)
    keys = ["x", "X", "y", "a key of just 24 b.", "a key that is too long to be remembered"]
    things = [{key: value(rng, 4) for key in keys if rng.random() < 0.97} for _ in range(3000)]
    texts = [json.dumps(each).encode() for each in things]
    texts = [damaged(rng, text) if rng.random() < 0.3 else text for text in texts]
    rows, records = open_records(Spans.of(texts), str)
    found = json_values.every(records, [key for key in keys if key != "X"], rows)
    expected = [loaded(text, dict) for text in texts]
    assert rows.out.tolist() == [each is None for each in expected]
    for row, each in enumerate(expected):
        for key in found.keys() & (each or {}).keys():
            assert parsed(found[key], row) == each[key]


def test_scanned_numbers_are_the_floats_of_python():
    rng = random.Random(3)

    def decimal(digits):
        whole = rng.randint(1, digits)
        fraction = "".join(rng.choices("0123456789", k=digits - whole))
        return f"{rng.choice(['', '-'])}{rng.randrange(10**whole)}" + f".{fraction}" * bool(fraction)

    def scanned(numbers):
        records = Spans.of([f'{{"x":{number}}}'.encode() for number in numbers])
        return json_values.as_numbers(json_values.fields(records, ["x"])).get("x")

    short = [decimal(rng.randint(1, 14)) for _ in range(20_000)]
    assert scanned([*short, "null"]).to_list() == [*map(float, short), None]
    for other in ("0.30000000000000004", "9" * 40, "1e3", '"1"', "NaN", "true", "[1]"):
        assert scanned(["1", other]) is None


def test_a_character_cannot_form_across_two_messages():
    euro = "€".encode()
    records = Spans.of([euro, b"a" + euro[:1], euro[1:] + b"a", None, b"a", euro])
    assert records.not_utf8().tolist() == [False, True, True, False, False, False]


def test_arrays_give_their_items():
    rng = random.Random(1)
    texts = [dumped(rng, [value(rng) for _ in range(rng.randrange(5))]) for _ in range(3000)]
    texts = [text for text in (damaged(rng, t) if rng.random() < 0.5 else t for t in texts) if text.startswith(b"[")]
    rows, records = open_records(Spans.of(texts), str)
    items, counts = json_values.items(records, rows)
    expected = [loaded(text, list) for text in texts]
    assert rows.out.tolist() == [each is None for each in expected]
    assert counts.tolist() == [len(each or ()) for each in expected]
    assert [parsed(items, i) for i in range(len(items))] == [item for each in expected for item in each or ()]


def test_strings_come_back_as_they_were():
    rng = random.Random(2)
    words = [word(rng) for _ in range(3000)]
    records = Spans.of([dumped(rng, {"é": each}) for each in words])
    text = json_values.as_text(json_values.every(records, ["é"]))["é"]
    assert text.to_list() == [each.strip(" ") or None for each in words]


@pytest.mark.parametrize("block", [7, 200, 1 << 20])
def test_csv_gives_the_cells_that_were_written_however_the_bytes_arrive(block):
    rng = random.Random(block)
    table = [["k", *(word(rng, 'ab ,;"é\n') for _ in range(3))] for _ in range(150)]
    csv.writer(text := io.StringIO(), delimiter=";", lineterminator=rng.choice(["\n", "\r\n"])).writerows(table)
    data = text.getvalue().encode()
    lines, got = Lines((data[i : i + block] for i in range(0, len(data), block)), 120), []
    for _, spans in lines:
        rows, cells, counts, left = csv_cells.cut(spans, str, ";", 4, range(4), lines.last)
        lines.again(left)
        csv_cells.reject_ragged(rows, counts, 4)
        got += pl.DataFrame(cells).filter(~rows.out).rows()
    assert got == [tuple(cell.strip() or None for cell in row) for row in table]


def test_a_damaged_csv_line_never_takes_another_with_it():
    rng = random.Random(4)
    good = [f'{row},"x,{row}",{row}'.encode() for row in range(2000)]
    texts = [damaged(rng, line) if row % 20 == 3 else line for row, line in enumerate(good)]
    rows, cells, counts, _ = csv_cells.cut(Spans.of(texts), str, ",", 3, range(3))
    csv_cells.reject_ragged(rows, counts, 3)
    assert set(pl.DataFrame(cells).filter(~rows.out).rows()) >= {
        (str(row), f"x,{row}", str(row)) for row in range(2000) if row % 20 != 3
    }


def party_12(message):
    party = {}
    for tag, value, end in re.findall("\x01(448|452)=([^\x01]*)(?=(\x01?))", message):
        party = ({} if tag in party else party) | {tag: value + end if tag == "452" else value}
        if party.get("452") == "12\x01" and party.get("448"):
            return party["448"]
    return None


@pytest.mark.parametrize("seed", range(3))
def test_fix_tags_have_the_values_that_a_pattern_finds(seed):
    rng = random.Random(seed)
    tags, values = ["1", "11", "448", "447", "452", "9999999", "x", ""], ["", "1", "12", '"é=1"', "a long value" * 3]

    def message():
        fields = [f"{rng.choice(tags)}{rng.choice('===x')}{rng.choice(values)}" for _ in range(rng.randrange(40))]
        return rng.choice(["", "1=a"]) + "".join(f"\x01{field}" for field in fields) + rng.choice(["", "\x01"])

    messages = [message() for _ in range(3000)]
    found = fix_tags.values_of(pl.Series(messages), [1, 11, 448, fix_tags.PARTY], role=12)
    patterns = {tag: f"\x01{tag}=([^\x01]+)" for tag in (1, 11, 448)}
    assert found[fix_tags.PARTY].count() > 30
    assert found[fix_tags.PARTY].to_list() == list(map(party_12, messages))
    for tag, pattern in patterns.items():
        assert found[tag].count() > 30
        assert found[tag].to_list() == [match and match[1] for match in map(re.compile(pattern).search, messages)]


def test_iso_times_are_those_of_datetime():
    rng = random.Random(5)
    zones = [None, UTC, timezone(timedelta(hours=-3)), timezone(timedelta(hours=5, minutes=45))]
    start = datetime(1980, 1, 3)
    moments = [start + timedelta(microseconds=rng.randrange(119 * 365 * 86_400 * 10**6)) for _ in range(4000)]
    moments[1::2] = [moment.replace(second=rng.randrange(60)) for moment in moments[::2]]  # A minute is read once.
    texts = [m.replace(tzinfo=rng.choice(zones)).isoformat(rng.choice("T ")) for m in moments]
    spots = [rng.randrange(len(text) * 2) for text in texts]
    texts = [
        t[:at] + rng.choice("0139x") + t[at + 1 :] if at < len(t) else t for t, at in zip(texts, spots, strict=True)
    ]
    times, zoned = parse_iso(pl.Series(texts))
    assert 2200 < (times > 0).sum() < 3800
    for text, at, time, has_zone in zip(texts, spots, times.tolist(), zoned, strict=True):
        assert time or at < len(text)
        if time and text[17:19] != "60" and (text[4], text[7]) == ("-", "-"):
            moment = datetime.fromisoformat(text)
            since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
            assert (time // 1000, has_zone) == (since // timedelta(microseconds=1), bool(moment.tzinfo)), text
