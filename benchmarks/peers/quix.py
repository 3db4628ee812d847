"""The job on Quix Streams, with its state store and exactly-once on. Arguments: SERVERS TOPIC MESSAGES BATCH.

Detectors, and windows that wait for a batch, stay in memory: a crash would lose them, which spares it some work.
"""

import sys
import tempfile
import uuid

from quixstreams import Application

from benchmarks.peers.job import Judge, add_fill, new_agent


def main(servers, topic, messages, batch):
    judge, remaining = Judge(int(batch)), int(messages)

    def process(fill, state):
        agent = state.get("agent") or new_agent()
        window = add_fill(agent, fill)
        state.set("agent", agent)
        return judge.add(fill["agent"], window) if window else []

    def count(*_):
        nonlocal remaining
        remaining -= 1
        if not remaining:
            app.stop()

    with tempfile.TemporaryDirectory() as state_dir:
        app = Application(
            servers,
            consumer_group=uuid.uuid4().hex,
            auto_offset_reset="earliest",
            processing_guarantee="exactly-once",
            state_dir=state_dir,
            on_message_processed=count,
            loglevel="WARNING",
        )
        fills = app.dataframe(app.topic(topic)).filter(lambda fill: fill["aggressor"])
        fills.apply(process, stateful=True, expand=True).to_topic(app.topic("peer-results"))
        app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
