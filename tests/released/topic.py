"""Putting a stored state topic back into a broker."""

import json
from contextlib import closing

import polars as pl

from monitor.kafka.clients.protocol import Committed


def put_back(rig, topic, stored):
    """With the group's offset, after as many messages."""
    committed = Committed(**json.loads((stored / "group-offset.json").read_text()))
    rig.topic, records = topic, pl.read_parquet(stored / "state-topic.parquet")
    (tp,) = rig.create(partitions=1)
    rig.create(rig.state().topic, 1, {"cleanup.policy": "compact"})
    rig.send([None] * committed.offset, [b"read already"] * committed.offset)
    values = [_without_ids(value) if key == b"checkpoint" else value for key, value in records.rows()]
    rig.send(records["key"].to_list(), values, rig.state().topic)
    with closing(rig.client.writer(f"{topic}-offset")) as writer:
        writer.begin()
        rig.commit(writer, rig.topic, {tp: committed})


def _without_ids(checkpoint):
    """No broker can give a topic the id that it had in another."""
    return json.dumps({name: value for name, value in json.loads(checkpoint).items() if name != "topic_ids"}).encode()
