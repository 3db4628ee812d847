"""A burst that ends after its alert, on the page and in `monitor explain`."""

import re
from datetime import UTC, datetime

import polars as pl

import monitor
from monitor.cli.explain import explain
from tests.kafka.rig import replay_alerts

ONSET, BURST, ORDERS = 800, 110, 1400  # In an agent's orders.
SAID = "back to its earlier behaviour by "


def test_a_burst_is_said_to_have_ended_and_a_lasting_change_is_not(reader, market, model_folder, tmp_path, capsys):
    fills = pl.read_parquet(market / "orders.parquet").filter("aggressor")
    fills = fills.with_columns(order=pl.col("time").rank("dense").over("agent")).filter(pl.col("order") <= ORDERS)
    own, other = (fills.filter(agent=name) for name in ("A02", "A01"))

    def planted(name, length):
        """The other's orders take the place of its own, at its own times."""
        times = own["order", "time"].unique()
        taken = pl.col("order").is_between(ONSET, ONSET + length)
        theirs = other.filter(taken).drop("time").join(times, "order").select(own.columns)
        return pl.concat([own.filter(~taken), theirs]).with_columns(agent=pl.lit(name))

    both = pl.concat([planted("burst", BURST), planted("lasting", ORDERS)])
    monitor.load(model_folder).replay_to(tmp_path, both.drop("order"))
    raised = replay_alerts(tmp_path).filter(kind="change")
    burst, lasting = (raised.filter(agent=name).row(-1, named=True) for name in ("burst", "lasting"))
    over, soon_after = (own.filter(order=ONSET + BURST + more)["time"][0] for more in (0, 100))
    assert datetime.fromisoformat(burst["time"]) < over and "burst" not in burst["summary"].replace("agent burst", "")

    def explained(subject):
        explain(subject, folder=tmp_path)
        return " ".join(capsys.readouterr().out.split())

    said = re.search(SAID + r"(.{16})", explained(burst["id"]))
    back = datetime.fromisoformat(said[1]).replace(tzinfo=UTC)
    assert over <= back <= soon_after and said[0] in explained("burst")
    assert SAID not in explained(lasting["id"]) + explained("lasting")
    text = reader.open(f"{(tmp_path / 'report.html').as_uri()}#alert/{burst['id']}")
    assert f"{SAID}{back.day} {back:%b %Y, %H:%M}." in text
    text = reader.go(f"#alert/{lasting['id']}")
    assert lasting["summary"] in text and SAID not in text
