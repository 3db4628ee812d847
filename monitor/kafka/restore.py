"""Taking over partitions: reading their state, and refusing to go on where anything is missing."""

import logging
from collections.abc import Callable, Mapping
from contextlib import closing

from monitor.engine import Engine
from monitor.errors import MonitorError
from monitor.kafka.clients.protocol import Committed, Group, InterruptedKafkaError
from monitor.kafka.job import Job
from monitor.kafka.messages import TopicPartition
from monitor.kafka.partition import Partition
from monitor.kafka.state import FORMAT, POLLED, Checkpoint, Restorer, note_of
from monitor.kafka.stream import Stream
from monitor.kafka.topics import first_offsets

log = logging.getLogger(__name__)


def restore(
    job: Job,
    group: Group,
    tps: list[TopicPartition],
    committed: Mapping[TopicPartition, Committed],
    wanted: Callable[[], bool],
) -> dict[TopicPartition, Partition]:
    """`committed` must be read first, since that waits for a former owner's last transaction.

    `wanted` keeps the worker in its group meanwhile, and is false once the partitions are no longer its own.
    """
    if not tps:
        return {}
    sources = {job.topics.output("state", tp): tp for tp in tps}
    starts = job.client.offsets(sources, "earliest")
    for source, tp in sources.items():
        if note := note_of(committed.get(tp)):
            starts[source] = max(starts[source], note.read_from)
    restorers = {tp: Restorer(job.new_engine) for tp in tps}
    with closing(Stream(job.client, starts, job.client.offsets(sources, "high_watermark"))) as stream:
        while not stream.caught_up:
            for messages in stream.poll(0.1, limit=POLLED):
                restorers[sources[messages.tp]].read(messages)
                job.progress.restored(messages.tp, int(messages.offsets[-1]))
            if not wanted():
                return {}
    try:
        return {tp: _partition(job, tp, restorers[tp], committed.get(tp)) for tp in tps}
    except MonitorError:
        if group.committed(tps) != {tp: committed[tp] for tp in tps if tp in committed}:
            raise InterruptedKafkaError("another worker took the partitions while they were being restored") from None
        raise


def _partition(job: Job, tp: TopicPartition, restorer: Restorer[Engine], committed: Committed | None) -> Partition:
    name, checkpoint, engine, note = job.topics.name, restorer.checkpoint, restorer.engine(), note_of(committed)
    if engine is None or (note and note.serial != (checkpoint.serial if checkpoint else 0)):
        raise MonitorError(
            f"{job.topics.output('state', tp)} lacks state that was committed: records were deleted, or the topic "
            "was made anew. Start again with a new --name (--warm-start gives agents their history)"
        )
    if checkpoint is None:
        if committed:
            raise MonitorError(f"group {name} has an offset in {tp} but no state: choose another --name")
        offset = first_offsets(job.client, [tp], job.start)[tp]
        return Partition(job, tp, engine, Checkpoint(FORMAT, job.model.id, tp.topic, offset))
    if checkpoint.topic != tp.topic:
        raise MonitorError(f"the state of {name} is for topic {checkpoint.topic}: choose another --name")
    remade = {topic for topic, was in checkpoint.topic_ids.items() if was and job.topics.ids.get(topic, was) != was}
    checkpoint.feeds = [feed for feed in checkpoint.feeds if feed[0] not in remade]
    if tp.topic in remade or (not note and checkpoint.offset > job.client.offsets([tp], "high_watermark")[tp]):
        # Kafka drops a deleted topic's offsets, so one without a worker's note is the operator's choice.
        start = committed.offset if committed and not note else job.client.offsets([tp], "earliest")[tp]
        log.warning("%s was made again: reading it from offset %d; agents keep their history", tp, start)
        checkpoint.offset = start
    elif committed is None:
        # Format 1 has no topic ids, so its offsets may be those of an earlier topic of this name.
        unless = "" if checkpoint.topic_ids.get(tp.topic) else "If the topic was made again, choose another --name. "
        raise MonitorError(
            f"the offset of group {name} in {tp} has expired or was deleted. {unless}To go on from the saved state, "
            f"run kafka-consumer-groups.sh --group {name} --topic {tp.topic} --reset-offsets --to-earliest --execute"
        )
    elif committed.offset > checkpoint.offset:
        log.warning("%s: skipping offsets %d to %d, as the group was reset", tp, checkpoint.offset, committed.offset)
        checkpoint.offset = committed.offset
    if checkpoint.model != job.model.id:
        log.info("%s: changing from model %s to %s; partial windows are kept", tp, checkpoint.model, job.model.id)
        checkpoint.columns = set()
    return Partition(job, tp, engine, checkpoint)
