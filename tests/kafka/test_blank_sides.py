"""Quotes that leave an unchanged side blank, across a restart."""

import json
from contextlib import closing

from monitor.books.market import Market
from monitor.events import SECOND
from monitor.kafka.feeds import Feed
from monitor.kafka.stream import Stream
from monitor.settings.config import Config
from tests.formats.support import FILL, T, decode

MINUTE = 60 * SECOND


def test_a_restart_finds_a_side_that_has_long_been_unchanged(bare_rig):
    config, [tp] = Config(input={"quotes": {"blank_is_unchanged": True}}), bare_rig.create(partitions=1)
    quotes = [{"time": T + i * MINUTE, "bid": i, "ask": 100 if i in (0, 40) else None} for i in range(90)]
    bare_rig.send([None] * len(quotes), [json.dumps(quote).encode() for quote in quotes])
    fill = decode([FILL | {"time": T + 90 * MINUTE}]).events

    def run(offset):
        """The fill's quote, and where the next run is to start."""
        market = Market({}, config.books)
        with closing(Stream(bare_rig.client, {tp: offset}, {tp: len(quotes)})) as stream:
            feed = Feed("quotes", stream, {}, market, config)
            for messages in stream.drain():
                for index in range(len(messages)):
                    feed._deliver(messages[index : index + 1], fresh=False)
            feed.forget(T + 85 * MINUTE)
            return market.join(fill)["bid", "ask"].row(0), feed.rewind()[0][2]

    before, offset = run(0)
    assert offset > 0
    assert before == run(offset)[0] == (89, 100)
