"""Evidence from aggressive orders."""
