"""Deciding that an agent has changed, and saying how."""
