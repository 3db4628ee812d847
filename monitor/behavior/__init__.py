"""From fills to orders, windows, embeddings, clusters and indicators."""
