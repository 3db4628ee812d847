"""Changes made inside a worker process before it starts, so that a failure lands at a chosen point.

A gate is a file in the worker's folder.
"""

import itertools
import os
import signal
import time
from pathlib import Path

from monitor.engine import Engine
from monitor.kafka import feeds, joins, outputs, rekey, restore, session, state, stream
from monitor.kafka.clients.confluent import handles as confluent
from monitor.kafka.clients.protocol import InterruptedKafkaError


def _before(owner, name, action):
    original = getattr(owner, name)

    def wrapped(*arguments, **named):
        action(*arguments)
        return original(*arguments, **named)

    setattr(owner, name, wrapped)


def _passed_gate():
    """True once, if the test has set the gate."""
    if Path("gate").exists():
        Path("gate").rename("at-gate")
        return True
    return False


def frequent_snapshots():
    state.CHUNK, state.MAX_CHANGES = 20_000, 3


def slow_transactions():
    """Transactions stay open, with their records on the broker, for long enough that kills often land in them."""
    frequent_snapshots()
    _before(state, "write_checkpoint", lambda writer, *_: (writer.flush(), time.sleep(0.01)))


def halt_in_batch():
    def halt(*_):
        if _passed_gate():
            while Path("at-gate").exists():
                time.sleep(0.05)

    _before(Engine, "process", halt)


def freeze_in_transaction():
    def freeze(writer, *_):
        if _passed_gate():
            writer.flush()
            os.kill(os.getpid(), signal.SIGSTOP)

    _before(state, "write_changes", freeze)


def refuse_results():
    def refuse(writer, topics, source, results, batches):
        if batches and Path("gate").exists():
            raise InterruptedKafkaError("refused on purpose")

    _before(outputs, "write_results", refuse)


def lose_answers_to_commits():
    """Each commit of fills lands, and then seems to have failed."""
    written, commit = [], confluent.Writer.commit

    def unanswered(*arguments):
        commit(*arguments)
        if written:
            written.clear()
            raise InterruptedKafkaError("no answer, on purpose")

    _before(outputs, "write_results", lambda *arguments: written.extend(arguments[-1]))
    confluent.Writer.commit = unanswered


def refuse_every_other_copy():
    calls = itertools.count()

    def refuse(*_):
        if next(calls) % 2:
            raise InterruptedKafkaError("refused on purpose")

    small_batches()
    _before(rekey, "send_events", refuse)


def slow_feeds():
    feeds.BATCHES.update(quotes=100)
    _before(feeds.Feed, "poll", lambda *_: time.sleep(0.1))


def deaf_first_reader():
    class Deaf(stream.Stream):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self._reader.poll, session.Stream = lambda *_: [], stream.Stream

    session.Stream = Deaf


def endless_restore():
    """Restoring stalls after its first record while `at-gate` exists."""

    class Stalling(restore.Stream):
        def poll(self, timeout, limit):
            if Path("at-gate").exists():
                time.sleep(timeout)
                return []
            found = super().poll(timeout, 1)
            if found:
                _passed_gate()
            return found

    restore.Stream = Stalling


def small_batches():
    """Small inputs then meet the limits that only large ones would."""
    session.BATCH = joins.BATCH = rekey.BATCH = 5000
    stream.Stream.poll.__defaults__ = 0, 5000
    feeds.MAX_HELD.update(quotes=8000, books=3000)
    feeds.BATCHES.update(quotes=4000, books=1000)
