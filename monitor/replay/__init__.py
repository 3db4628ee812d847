"""Streaming files through the engine into a folder of results."""

from monitor.replay.run import Observer, replay

__all__ = ["Observer", "replay"]
