"""Bounds on input, each above anything that a real feed sends. docs/formats.md states them."""

MAX_RECORD_BYTES = 32 << 20  # One line of a file, or one message.
MAX_DEPTH = 32
MAX_ITEMS = 100_000  # In one JSON array: the fills of a message, or the levels of a book's side.
MAX_COLUMNS = 20_000
MAX_CELL_LINES = 100  # A quoted CSV cell may hold line breaks.
MAX_NAME_BYTES = 256
MAX_NUMBER = 1e30
MAX_EXPANSION, FREE_BYTES = 500, 64 << 20  # Decompressed bytes: so many for each one read, plus so many.
MAX_QUOTED_INPUT = 65_536  # Of a rejected record, so that it fits in a Kafka message.
