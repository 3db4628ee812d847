"""From the scores of all kinds of evidence to alerts."""
