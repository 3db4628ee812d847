"""Kafka messages whose schemas a Schema Registry keeps. They become JSON, and take the mapping of a table."""
