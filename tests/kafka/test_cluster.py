"""Three brokers, which die and return in turn under several workers of each client.

`KAFKA_ROUNDS=10 pytest -s tests/kafka/test_cluster.py` runs more rounds, and prints the times.
"""

import os
import threading
import time
from contextlib import contextmanager

import pytest
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient

from monitor.formats import encode
from tests.kafka.broker import Cluster
from tests.kafka.fixtures import require_java
from tests.kafka.rig import CLIENTS, PATIENCE, Rig, assert_same_as_replay, until

ROUNDS = int(os.environ.get("KAFKA_ROUNDS", "1"))
LIMIT = 60  # Seconds.


@pytest.fixture
def rig(tmp_path, model_folder):
    require_java()
    with Cluster(tmp_path) as cluster:
        cluster.start()
        with Rig(cluster, tmp_path, model_folder) as rig:
            yield rig


@contextmanager
def slow_feed(rig, fills):
    """A few fills to every partition ten times a second, and the rest at the end."""
    options = {"bootstrap.servers": rig.broker.servers, "enable.idempotence": True, "log_level": 0}
    producer, ending = Producer(options | {"queue.buffering.max.messages": 0}), threading.Event()
    partition_of = {agent: number % 4 for number, agent in enumerate(sorted(set(fills["agent"])))}
    queues = [[] for _ in range(4)]
    for agent, value in zip(fills["agent"], encode(fills, "fills"), strict=True):
        queues[partition_of[agent]].append((value, agent))

    def feed():
        for step in range(max(map(len, queues))):
            for partition, queue in enumerate(queues):
                if step < len(queue):
                    producer.produce(rig.topic, *queue[step], partition)
            ending.wait(0.1)

    thread = threading.Thread(target=feed)
    thread.start()
    try:
        yield
    finally:
        ending.set()
        thread.join()
    assert producer.flush(PATIENCE) == 0


def led_by(rig, nodes):
    """These brokers lead all partitions and, if they are all three, hold them in sync and lead their own."""
    admin = AdminClient({"bootstrap.servers": rig.broker.brokers[min(nodes)].servers, "log_level": 0})
    try:
        parts = [part for topic in admin.list_topics(timeout=5).topics.values() for part in topic.partitions.values()]
    except KafkaException:
        return False
    time.sleep(0.3)
    whole = len(nodes) == 3
    return all(set(p.isrs) == nodes and p.leader in (p.replicas[:1] if whole else nodes) for p in parts)


def seconds_to_progress(rig, workers, nodes, since):
    """For each worker, the time until it commits fills of both its partitions, once the cluster has settled."""

    def counts(worker):
        return {s.labels["partition"]: s.value for s in worker.metric("monitor_partition_fills_total")}

    def advanced(name):
        time.sleep(0.1)
        return sum(count > before[name].get(partition, 0) for partition, count in counts(workers[name]).items()) >= 2

    def all_advanced():
        times.update({name: time.monotonic() - since for name in workers if name not in times and advanced(name)})
        return len(times) == len(workers)

    until(lambda: led_by(rig, nodes), "new leaders", workers.values())
    before, times = {name: counts(worker) for name, worker in workers.items()}, {}
    until(all_advanced, "progress", workers.values())
    return times


def test_workers_go_on_within_a_minute_of_any_brokers_death_or_return(rig, fills, expected):
    rig.create()
    brokers, names = rig.broker.brokers, {client: f"{rig.topic}-{client}" for client in (*CLIENTS, "both")}
    workers = {
        f"{client}-{letter}": rig.worker(
            "--name", name, client=client, worker_id=letter, timeout="10s", quiet_time="1h"
        )
        for client, name in names.items()
        for letter in "ab"
    }
    with slow_feed(rig, fills):
        until(lambda: all(len(w.partitions) == 2 for w in workers.values()), "two partitions each", workers.values())
        seconds_to_progress(rig, workers, set(brokers), time.monotonic())
        # The first to die is a group's coordinator, which clients cache.
        first = rig.admin.describe_consumer_groups([names[CLIENTS[0]]])[names[CLIENTS[0]]].result().coordinator.id
        for number in range(ROUNDS):
            node = (first - 1 + number) % 3 + 1
            for event, nodes in ((brokers[node].kill, set(brokers) - {node}), (brokers[node].start, set(brokers))):
                event()
                times = seconds_to_progress(rig, workers, nodes, time.monotonic())
                print(f"{event.__name__} {node}:", *(f"{name} {times[name]:.0f} s," for name in workers), flush=True)
                assert max(times.values()) < LIMIT, "\n".join(worker.log for worker in workers.values())
    for worker in workers.values():
        worker.stop()
    with Rig(rig.broker, rig.folder, rig.model) as reading:  # The first rig's client has cached dead brokers.
        for name in names.values():
            rig.run_to_end("--name", name)
            assert_same_as_replay(reading.results(name), expected)
