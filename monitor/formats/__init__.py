"""Bytes to event tables: `read_files` for files, `Decoder` and `encode` for Kafka messages."""

from monitor.formats.files import kind_of, read_files
from monitor.formats.messages import Decoder, encode
from monitor.formats.sorting import streaming_if_possible

__all__ = ["Decoder", "encode", "kind_of", "read_files", "streaming_if_possible"]
