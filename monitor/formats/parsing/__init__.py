"""Bytes to cells of text: the scanners for CSV, JSON, FIX and ISO times."""
