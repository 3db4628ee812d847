"""Workers that die, come and go. The failure table in docs/kafka.md rests on these."""

import random
import signal
import time
from contextlib import closing

from kafka import KafkaAdminClient
from kafka.admin import MemberToRemove

from tests.kafka import hooks
from tests.kafka.rig import CLIENTS, IMPATIENT, assert_same_as_replay, slices, until

# Longer than any test waits, so a test with these passes only if nothing waits for a timeout.
NO_TIMEOUTS = {"session_timeout": "10m", "transaction_timeout": "10m"}


def finish(rig, expected, *workers, **settings):
    rig.await_consumed(*workers)
    for worker in workers:
        worker.stop()
    rig.run_to_end(**settings)
    assert_same_as_replay(rig.results(), expected)


def await_shares(*workers):
    def shared():
        return all(len(worker.partitions) == 4 // len(workers) for worker in workers)

    until(shared, "the partitions to be shared", workers)


def test_killed_twenty_times_at_random_moments(rig, fills, expected, client_name):
    chance, parts = random.Random(1), iter(slices(fills, 61))
    rig.publish(next(parts))
    for _ in range(20):
        worker = rig.worker(client=client_name, setup=hooks.slow_transactions, **NO_TIMEOUTS)
        worker.says("listening on" if chance.random() < 0.25 else "serving")
        for _ in range(3):
            rig.publish(next(parts))
            time.sleep(chance.uniform(0, 0.15))
        assert worker.running, worker.log
        worker.kill()
    rig.run_to_end(client=client_name, **NO_TIMEOUTS)
    assert_same_as_replay(rig.results(), expected)


def test_a_second_worker_joins_and_leaves_and_no_partition_stalls(rig, fills, expected, client_name):
    parts = iter(slices(fills, 5))
    rig.publish(next(parts))
    first = rig.worker(client=client_name, **NO_TIMEOUTS).says("serving")
    second = rig.worker(client=client_name, worker_id="b", **NO_TIMEOUTS).says("listening on")
    rig.publish(next(parts))
    await_shares(first, second)
    rig.publish(next(parts))
    rig.await_consumed(first, second)
    agents = [{s.labels["agent"] for s in worker.metric("monitor_agent_cluster")} for worker in (first, second)]
    assert agents[0].isdisjoint(agents[1])
    rig.publish(next(parts))
    second.stop()
    await_shares(first)
    rig.publish(next(parts))
    finish(rig, expected, first, client=client_name, **NO_TIMEOUTS)


def test_a_dead_workers_partitions_move_to_another(rig, fills, expected):
    early, late = slices(fills, 2)
    rig.create()
    quick = {"session_timeout": "3s", "transaction_timeout": "5s"}
    first, second = rig.worker(setup=hooks.freeze_in_transaction, **quick), rig.worker(worker_id="b")
    await_shares(first, second)
    (rig.folder / "gate").touch()
    rig.publish(early)
    until((rig.folder / "at-gate").exists, "an open transaction", [first])
    first.kill()
    rig.publish(late)
    finish(rig, expected, second)


def test_revoked_in_mid_batch(rig, fills, expected, client_name):
    early, middle, late = slices(fills, 3)
    rig.publish(early)
    first = rig.worker(client=client_name, setup=hooks.halt_in_batch)
    rig.await_consumed(first.says("serving"))
    (rig.folder / "gate").touch()
    rig.publish(middle)
    until((rig.folder / "at-gate").exists, "a batch", [first])
    with KafkaAdminClient(bootstrap_servers=rig.broker.servers) as admin:
        admin.remove_group_members(rig.topic, [MemberToRemove(group_instance_id="a")])
    second = rig.worker(worker_id="b")
    rig.await_consumed(second)
    (rig.folder / "at-gate").unlink()
    first.says("going back to the last commit")
    await_shares(first, second)
    rig.publish(late)
    finish(rig, expected, first, second)


def test_revoked_in_mid_restore(rig, fills, expected):
    early, late = slices(fills, 2)
    rig.publish(early)
    rig.run_to_end()
    (rig.folder / "gate").touch()
    first = rig.worker(setup=hooks.endless_restore, session_timeout="3s")
    until((rig.folder / "at-gate").exists, "a restore", [first])
    second = rig.worker(worker_id="b")
    until(lambda: len(second.partitions) == 2, "half of the partitions to move", [first, second])
    assert first.get("/readyz")[0] == 503
    assert first.get("/healthz")[0] == 200
    rig.publish(late)
    (rig.folder / "at-gate").unlink()
    await_shares(first, second)
    finish(rig, expected, first, second)


def test_a_paused_worker_wakes_after_its_partitions_moved_and_is_fenced(rig, fills, expected, client_name):
    early, late = slices(fills, 2)
    rig.create()
    quick = {"session_timeout": "3s", "transaction_timeout": "5s"}
    first = rig.worker(client=client_name, setup=hooks.freeze_in_transaction, **quick).says("serving")
    (rig.folder / "gate").touch()
    rig.publish(early)
    until((rig.folder / "at-gate").exists, "an open transaction", [first])
    second = rig.worker(worker_id="b")
    await_shares(second)
    rig.await_consumed(second)
    first.send_signal(signal.SIGCONT)
    first.says("going back to the last commit")
    await_shares(first, second)
    rig.publish(late)
    finish(rig, expected, first, second)


def test_a_second_worker_with_the_same_id_replaces_the_first(rig, fills, expected, client_name):
    early, late = slices(fills, 2)
    rig.publish(early)
    first = rig.worker(client=client_name, session_timeout="3s").says("serving")
    second = rig.worker(client=client_name, **NO_TIMEOUTS).says("serving")
    rig.publish(late)
    assert "another worker has taken this one's id" in first.error()
    finish(rig, expected, second)


def test_a_fenced_worker_comes_back_if_nobody_keeps_its_id(rig, fills, expected, client_name):
    early, late = slices(fills, 2)
    rig.publish(early)
    worker = rig.worker(client=client_name, session_timeout="1m").says("serving")
    with closing(rig.client.group(rig.topic, "a")) as usurper:
        usurper.join([rig.topic])
        until(lambda: usurper.poll() and "fenced" in worker.get("/readyz")[1], "the fencing", [worker])
        usurper.leave()
    rig.publish(late)
    finish(rig, expected, worker)


def test_the_broker_restarts(rig, fills, expected):
    early, middle, late = slices(fills, 3)
    rig.publish(early)
    quick = {"timeout": "8s", "transaction_timeout": "8s", "environment": IMPATIENT}
    workers = [rig.worker(client=name, worker_id=name, **quick) for name in CLIENTS]
    await_shares(*workers)
    page = rig.command("serve", "--topic", rig.topic, "--port", 0, **quick).becomes_healthy()
    rig.publish(middle)
    rig.broker.stop()
    try:
        until(lambda: all(worker.get("/readyz")[0] == 503 for worker in workers), "the outage to show", workers)
        for process in (*workers, page):
            process.stalls("the last failure: ")
    finally:
        rig.broker.start()
    until(lambda: all(worker.get("/readyz")[0] == 200 for worker in workers), "the workers to recover", workers)
    page.becomes_healthy()
    rig.publish(late)
    finish(rig, expected, *workers)
