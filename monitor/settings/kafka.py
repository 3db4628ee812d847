from datetime import timedelta
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from monitor.settings.base import Duration, Section
from monitor.settings.secrets import Options

# The client options that exactly-once rests on, under each name that either client has for them.
_REQUIRED = {
    **dict.fromkeys(("acks", "request.required.acks"), ("all", "-1")),
    **dict.fromkeys(("enable.idempotence", "enable.partition.eof", "delivery.report.only.error"), ("true",)),
    **dict.fromkeys(("enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store"), ("false",)),
    "allow.auto.create.topics": ("false",),
    "isolation.level": ("read_committed",),
    "group.protocol": ("classic",),
}
_SET_ELSEWHERE = {
    **dict.fromkeys(("group.id", "transactional.id"), "--name"),
    "group.instance.id": "kafka.worker_id",
    "auto.offset.reset": "--start",
    "session.timeout.ms": "kafka.session_timeout",
    **dict.fromkeys(
        ("transaction.timeout.ms", "message.timeout.ms", "delivery.timeout.ms"), "kafka.transaction_timeout"
    ),
    **dict.fromkeys(("message.max.bytes", "max.request.size"), "the topics' max.message.bytes"),
}
_OURS = (
    *("partitioner", "partition.assignment.strategy", "queue.buffering.max.messages", "queue.buffering.max.kbytes"),
    *("key.serializer", "value.serializer", "key.deserializer", "value.deserializer", "kafka.client"),
)


class KafkaSettings(Section):
    """The connection to Kafka, and the topics that the monitor writes."""

    bootstrap_servers: str = Field("127.0.0.1:9092", min_length=1)
    """Brokers, as host:port,host:port."""
    client: Literal["both", "confluent-kafka", "kafka-python"] = "both"
    """`both` is fastest: kafka-python reads and confluent-kafka writes. Kerberos needs kafka-python alone."""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """`SSL` and `SASL_SSL` use TLS, and check the broker's certificate and name."""
    ca_file: Path | None = None
    """The authorities that sign the brokers' certificates (PEM). Without it, the system's."""
    certificate_file: Path | None = None
    """The monitor's own certificate (PEM), for brokers that ask for one."""
    key_file: Path | None = None
    """The unencrypted private key (PEM) of `certificate_file`."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "OAUTHBEARER", "AWS_MSK_IAM"] = "PLAIN"
    """How to log in, under `SASL_SSL` and `SASL_PLAINTEXT`. `AWS_MSK_IAM` needs the `msk` extra."""
    username: str | None = None
    """The user to log in as."""
    password: SecretStr | None = None
    """Better set as MONITOR_KAFKA__PASSWORD, or by `password_file`."""
    password_file: Path | None = None
    """A file that holds the password, read at each new connection where `password` is not set."""
    oauth_url: str | None = Field(None, pattern=r"^https?://")
    """Where `OAUTHBEARER` gets tokens for the user and the password. Without it, the password is the token."""
    oauth_scope: str | None = None
    """The scope to ask `oauth_url` for."""
    oauth_extensions: dict[str, str] = Field(default_factory=dict)
    """Sent to the brokers with each token, such as Confluent Cloud's logicalCluster and identityPoolId."""
    aws_region: str | None = None
    """The cluster's region for `AWS_MSK_IAM`, where the brokers' names do not tell it."""
    options: Options = Field(default_factory=dict)
    """The client's own settings, such as `compression.type: zstd`. With any, `both` means confluent-kafka alone."""
    timeout: Duration = Field(timedelta(seconds=5), ge=timedelta(seconds=1), le=timedelta(minutes=5))
    """How long to wait for a broker's answer. A command that is starting gives up; a running worker tries again."""
    worker_id: str | None = Field(None, pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")
    """A worker restarted with the same id takes over at once. Without it, the host's name and the metrics port."""
    session_timeout: Duration = Field(timedelta(seconds=10), ge=timedelta(seconds=1), le=timedelta(minutes=30))
    """A worker that is silent for this long loses its partitions to the others. Brokers ask for 6s or more."""
    transaction_timeout: Duration = Field(timedelta(seconds=30), ge=timedelta(seconds=1), le=timedelta(minutes=15))
    """The longest that a commit may take, and that a dead worker's open transaction holds up readers."""
    commit_interval: Duration = Field(timedelta(milliseconds=50), ge=timedelta(milliseconds=1), le=timedelta(seconds=5))
    """The least time between batches once a worker has caught up. Longer costs latency and saves CPU."""
    quiet_time: Duration = timedelta(milliseconds=200)
    """An agent's last order is complete when no fill of that agent has come for this long."""
    activity_interval: Duration = timedelta(seconds=10)
    """How often the order-to-trade ratios that have changed are written to NAME.activity."""
    join_wait: Duration = timedelta(seconds=2)
    """How long an order waits for live quotes or books to pass its time, before it goes on with those there are."""
    reject_limit: Duration = Field(timedelta(minutes=1), gt=timedelta(0))
    """Bad messages are set aside. A worker stops once most of a topic's messages have been bad for this long."""
    key_is_agent: bool = True
    """False accepts any key that decides the agent, such as an encoded one. A split agent still stops the worker."""
    partitions: int = Field(4, ge=1, le=10_000)
    """Partitions of a topic that `monitor publish` creates. No more workers than this can share it."""
    replication_factor: int | None = Field(None, ge=1)
    """Replicas of the topics that the monitor creates. Without it, the brokers' default."""
    retention: Duration = Field(timedelta(days=90), ge=timedelta(minutes=1))
    """How long the topics that the monitor creates keep their messages. State is kept for good."""

    @field_validator("options")
    @classmethod
    def _exactly_once_is_kept(cls, options: Options) -> Options:
        for given, value in options.items():
            name = given.lower().replace("_", ".").removeprefix("topic.")  # librdkafka takes topic.acks for acks.
            if name in _REQUIRED and str(value).lower() not in _REQUIRED[name]:
                raise ValueError(f"{given} must be {_REQUIRED[name][0]}, or results would not be exactly once")
            if name in _SET_ELSEWHERE:
                raise ValueError(f"{given} cannot be set here: it follows {_SET_ELSEWHERE[name]}")
            if name in _OURS:
                raise ValueError(f"{given} cannot be set: the monitor's results depend on its own value")
        return options

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        uses = dict.fromkeys(("oauth_url", "oauth_scope", "oauth_extensions"), "OAUTHBEARER")
        for name, mechanism in (uses | {"aws_region": "AWS_MSK_IAM"}).items():
            if getattr(self, name) and self.sasl_mechanism != mechanism:
                raise ValueError(f"{name} is set, but sasl_mechanism is not {mechanism}")
        return self
