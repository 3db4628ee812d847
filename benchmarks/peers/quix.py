"""The job on Quix Streams, with exactly-once on and its usual commit every 5 s. Arguments: SERVERS TOPIC MESSAGES OUT.

A fill writes only its own order to the state store. Windows that wait for a batch stay in memory: a crash would lose
them, which spares it some work.
"""

import sys
import tempfile
import uuid
from collections import defaultdict

import msgspec
from quixstreams import Application
from quixstreams.models import JSONDeserializer, JSONSerializer

from benchmarks.peers.encoder import BATCH
from benchmarks.peers.job import Agent, Fill, judge


def main(servers, topic, messages, out):
    agents, held, previous, remaining = defaultdict(Agent), [], {}, int(messages)

    def matters(fill):
        nonlocal remaining
        remaining -= 1
        return fill.aggressor or not remaining

    def process(fill, state):
        if fill.aggressor:
            agent = agents[fill.agent]
            if window := agent.add(fill):
                held.append((fill.agent, window))
            state.set_bytes(b"%d" % len(agent.orders), agent.orders[-1])
        if not remaining:
            app.stop()
        elif len(held) < BATCH:
            return ()
        results = list(judge(held, previous))
        held.clear()
        return results

    with tempfile.TemporaryDirectory() as state_dir:
        app = Application(
            servers,
            consumer_group=uuid.uuid4().hex,
            auto_offset_reset="earliest",
            processing_guarantee="exactly-once",
            consumer_extra_config={"fetch.queue.backoff.ms": 10},
            state_dir=state_dir,
            loglevel="WARNING",
        )
        fills = app.topic(topic, value_deserializer=JSONDeserializer(loads=msgspec.json.Decoder(Fill).decode))
        results = app.topic(out, value_serializer=JSONSerializer(dumps=msgspec.json.encode), key_serializer="str")
        windows = app.dataframe(fills).filter(matters).apply(process, stateful=True, expand=True)
        windows.to_topic(results, key=lambda result: result.agent)
        app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
