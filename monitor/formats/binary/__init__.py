"""Avro and Protobuf as JSON, a batch at a time. A schema becomes a `program`, and one compiled `machine` runs it."""
