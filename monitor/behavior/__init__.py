"""From fills to orders, windows, embeddings, clusters and indicators."""

EMBEDDING_SIZE = 40
BLOCK_ORDERS = 10  # Evidence is weighed after every so many orders of an agent.
