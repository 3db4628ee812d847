"""For the process that commands are forked from: Apprise loads all its services at its first address."""

from apprise import Apprise

Apprise("json://127.0.0.1")
