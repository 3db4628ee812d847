"""From fills to orders, windows, embeddings, clusters and indicators."""

EMBEDDING_SIZE = 40
