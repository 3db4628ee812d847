from monitor.settings.base import Section


class KafkaSettings(Section):
    """The connection to Kafka, and the topics that the monitor writes."""
