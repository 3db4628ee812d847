"""Apache Kafka in KRaft mode, on loopback. `python -m tests.kafka.broker` runs one node on port 9092."""

import argparse
import fcntl
import hashlib
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
POM = ROOT / "tools" / "kafka" / "pom.xml"
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
CLUSTER_ID = "bW9uaXRvci10ZXN0LWthZg"
# A small heap and the quick compiler only: the broker shares a few cores with what is being tested.
JAVA = ["java", "-Xmx512m", "-Xshare:auto", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 8 * 2**20,
    "log.index.size.max.bytes": 2**20,
    # On a busy machine the only broker must not be declared dead for a late heartbeat.
    "broker.session.timeout.ms": 60_000,
    "broker.heartbeat.interval.ms": 500,
    "num.network.threads": 2,
    "num.io.threads": 2,
}
REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "transaction.state.log.num.partitions": 3,
    # Kafka's defaults, which decide how soon a dead broker is replaced.
    "broker.session.timeout.ms": 9000,
    "broker.heartbeat.interval.ms": 2000,
    # A broker that returns leads its partitions again within seconds, and not after five minutes.
    "leader.imbalance.check.interval.seconds": 2,
}


def jars(pom=POM):
    """The folder of Kafka's jars, which Maven fetches once for each version of the pom."""
    folder = ROOT / ".cache" / f"kafka-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            options = ["-B", "-q", "-DincludeScope=runtime", f"-DoutputDirectory={folder}"]
            subprocess.run(["mvn", "-f", pom, *options, "validate", COPY_JARS], check=True)
            (folder / "complete").touch()
    return folder


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Broker:
    """Runs inside `with`. `listeners` names more security protocols to listen with, each on a port of `ports`."""

    def __init__(self, folder, port=None, listeners=(), properties=None):
        self.folder = Path(folder)
        self.ports = {"PLAINTEXT": port or free_port(), **{name: free_port() for name in (*listeners, "CONTROLLER")}}
        self.servers = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        self.properties = PROPERTIES | {
            "log.dirs": self.folder / "data",
            "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items()),
            "listener.security.protocol.map": ",".join(
                f"{name}:{name.replace('CONTROLLER', 'PLAINTEXT')}" for name in self.ports
            ),
            "controller.quorum.voters": f"1@127.0.0.1:{self.ports['CONTROLLER']}",
            **(properties or {}),
        }
        self._settings = self.folder / "server.properties"
        self._log = self.folder / "broker.log"
        self._process = None

    def __enter__(self):
        self._settings.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
        formatting = self._java("kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", self._settings)
        if formatting.wait():
            raise RuntimeError(f"Kafka's storage could not be formatted:\n{self._log.read_text()[-3000:]}")
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def start(self):
        self._process = self._java("kafka.Kafka", self._settings)
        deadline = time.monotonic() + 300
        while "Kafka Server started" not in self._log.read_text():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self._process.kill()
                raise RuntimeError(f"Kafka did not start:\n{self._log.read_text()[-3000:]}")
            time.sleep(0.1)

    def stop(self):
        """Shut down as an operator would; `start` brings it back with its data."""
        self._process.terminate()
        self._process.wait()

    def freeze(self):
        """Hang, with every connection open, until `thaw`."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def compile(self, source):
        """Give the broker the classes of a Java file, for its properties to name."""
        subprocess.run(["javac", "-cp", self._classes, "-d", self.folder / "classes", source], check=True)

    @property
    def _classes(self):
        return f"{jars()}/*:{self.folder / 'classes'}"

    def wait(self):
        return self._process.wait()

    def _java(self, *arguments):
        logging = [
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
        ]
        with self._log.open("w") as log:
            return subprocess.Popen([*JAVA, *logging, "-cp", self._classes, *arguments], stdout=log, stderr=log)


class Cluster(ExitStack):
    """Three nodes, each a broker and a controller, by their ids in `brokers`. Any two keep every topic writable."""

    def __init__(self, folder):
        super().__init__()
        self.brokers = {
            node: Broker(folder / str(node), properties=REPLICATED | {"node.id": node}) for node in (1, 2, 3)
        }
        self.servers = ",".join(broker.servers for broker in self.brokers.values())
        voters = ",".join(f"{node}@127.0.0.1:{broker.ports['CONTROLLER']}" for node, broker in self.brokers.items())
        for broker in self.brokers.values():
            broker.folder.mkdir()
            broker.properties["controller.quorum.voters"] = voters
            self.callback(broker.kill)

    def start(self):
        with ThreadPoolExecutor(3) as threads:  # None starts without a majority.
            list(threads.map(Broker.__enter__, self.brokers.values()))


def main():
    parser = argparse.ArgumentParser(description="Run a one-node Apache Kafka until interrupted.")
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="kafka-") as folder, Broker(folder, port) as broker:
            print(f"Kafka is listening on {broker.servers}. Ctrl-C stops it and discards its topics.", flush=True)
            sys.exit(broker.wait())
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
