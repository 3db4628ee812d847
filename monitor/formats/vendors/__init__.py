"""Formats with a fixed meaning, one file a vendor."""
