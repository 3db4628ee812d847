"""From a history of orders and books to a model. `pipeline.py` runs the steps."""
