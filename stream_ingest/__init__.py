"""A Kafka ingest worker that accounts for every row."""

__version__ = "0.1.0"
