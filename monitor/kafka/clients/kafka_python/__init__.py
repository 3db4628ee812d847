"""The protocol on kafka-python."""
