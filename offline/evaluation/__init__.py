"""Scoring a model on days that it has not seen. `pipeline.py` runs the steps."""
