"""What runs in production: formats, the engine, alerts, Kafka and reports."""
