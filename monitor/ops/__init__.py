"""What operators see and set: the terminal, logs, metrics, health checks and signals."""
