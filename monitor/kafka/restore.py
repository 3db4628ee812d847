"""Taking over partitions: reading their state, and refusing to go on where anything is missing."""

import logging
from collections.abc import Callable, Mapping
from contextlib import closing

from monitor.errors import MonitorError
from monitor.kafka.clients.protocol import Committed, Group, InterruptedKafkaError
from monitor.kafka.job import Job
from monitor.kafka.messages import Place
from monitor.kafka.partition import Partition
from monitor.kafka.state import FORMAT, Checkpoint, Restorer, note_of
from monitor.kafka.stream import Stream
from monitor.kafka.topics import first_offsets

log = logging.getLogger(__name__)


def restore(
    job: Job, group: Group, places: list[Place], committed: Mapping[Place, Committed], wanted: Callable[[], bool]
) -> dict[Place, Partition]:
    """`committed` must be read first, since that waits for a former owner's last transaction.

    `wanted` keeps the worker in its group meanwhile, and is false once the partitions are no longer its own.
    """
    if not places:
        return {}
    sources = {job.topics.output("state", place): place for place in places}
    starts = job.client.offsets(sources, "earliest")
    for source, place in sources.items():
        if note := note_of(committed.get(place)):
            starts[source] = max(starts[source], note.read_from)
    restorers = {place: Restorer(job.new_engine) for place in places}
    with closing(Stream(job.client, starts, job.client.offsets(sources, "high_watermark"))) as stream:
        while not stream.caught_up:
            for messages in stream.poll(0.1, limit=200):
                restorers[sources[messages.place]].read(messages)
            if not wanted():
                return {}
    try:
        return {place: _partition(job, place, restorers[place], committed.get(place)) for place in places}
    except MonitorError:
        if group.committed(places) != {place: committed[place] for place in places if place in committed}:
            raise InterruptedKafkaError("another worker took the partitions while they were being restored") from None
        raise


def _partition(job: Job, place: Place, restorer: Restorer, committed: Committed | None) -> Partition:
    name, checkpoint, engine, note = job.topics.name, restorer.checkpoint, restorer.engine(), note_of(committed)
    if engine is None or (note and note.serial != (checkpoint.serial if checkpoint else 0)):
        raise MonitorError(
            f"{job.topics.output('state', place)} lacks state that was committed: records were deleted, or the topic "
            "was made anew. Start again with a new --name (--warm-start gives agents their history)"
        )
    if checkpoint is None:
        if committed:
            raise MonitorError(f"group {name} has an offset in {place} but no state: choose another --name")
        offset = first_offsets(job.client, [place], job.start)[place]
        return Partition(job, place, engine, Checkpoint(FORMAT, job.model.id, place.topic, offset))
    if checkpoint.topic != place.topic:
        raise MonitorError(f"the state of {name} is for topic {checkpoint.topic}: choose another --name")
    if committed is None:
        raise MonitorError(
            f"the offset of group {name} in {place} has expired or was deleted. To go on from the saved state, run "
            f"kafka-consumer-groups.sh --group {name} --topic {place.topic} --reset-offsets --to-earliest --execute"
        )
    if committed.offset > checkpoint.offset:
        log.warning("%s: skipping offsets %d to %d, as the group was reset", place, checkpoint.offset, committed.offset)
        checkpoint.offset = committed.offset
    if checkpoint.model != job.model.id:
        log.info("%s: changing from model %s to %s; partial windows are kept", place, checkpoint.model, job.model.id)
        checkpoint.columns = set()
    return Partition(job, place, engine, checkpoint)
