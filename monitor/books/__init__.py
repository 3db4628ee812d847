"""Order books: buckets, the self-organising map, and the join to orders."""
