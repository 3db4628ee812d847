"""Cells to events: which columns are ours, how each value is read, and why a row is rejected."""
