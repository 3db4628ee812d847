"""The protocol on confluent-kafka (librdkafka)."""
