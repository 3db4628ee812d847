from collections import Counter

import numpy as np
import polars as pl

from monitor.events import DAY, Batch
from monitor.kafka.messages import Fields, Messages, TopicPartition
from monitor.kafka.waiting import Waiting

FIELDS = Fields(lambda offset: b"%d" % offset, lambda _: None, int, int)


def add(waiting, times, first_offset=0, now=0.0):
    """A time of None is a tombstone."""
    messages = Messages.of(TopicPartition("t", 0), range(first_offset, first_offset + len(times)), FIELDS)
    events = pl.DataFrame({"time": pl.Series(times, dtype=pl.Int64), "message": range(len(times))}).drop_nulls()
    waiting.add(messages, Batch(events, skipped=Counter(tombstone=times.count(None))), now)


def test_messages_go_in_order_as_in_a_plain_loop():
    chance, known = np.random.default_rng(0), 0
    for _ in range(50):
        waiting, plain, offset = Waiting(), [], 0
        for clock in range(0, 200, 10):
            times = [None if chance.random() < 0.1 else clock + int(t) for t in chance.integers(0, 30, 6)]
            add(waiting, times, offset)
            plain += enumerate(times, offset)
            offset += len(times)
            ready = next((i for i, (_, time) in enumerate(plain) if time is not None and time > clock), len(plain))
            assert waiting.count_until(clock) == ready
            if ready:
                (messages, batch), taken = waiting.take(ready), plain[:ready]
                assert messages.keys.to_pylist() == [b"%d" % number for number, _ in taken]
                if batch:
                    known += 1
                    assert batch.events.rows() == [(time, i) for i, (_, time) in enumerate(taken) if time is not None]
                    assert batch.rows == ready
            plain = plain[ready:]
    assert known > 200


def test_one_absurd_time_holds_nothing_up_and_lets_nothing_through():
    waiting = Waiting()
    add(waiting, [100 * DAY, 9000 * DAY, 100 * DAY + 1, DAY, 100 * DAY + 2, 9000 * DAY])
    assert waiting.count_until(100 * DAY - 1) == 0
    assert waiting.count_until(100 * DAY + 1) == 4
    assert waiting.reached == 100 * DAY + 2
