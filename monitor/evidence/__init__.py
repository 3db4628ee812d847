"""Kinds of evidence that an agent has changed."""
