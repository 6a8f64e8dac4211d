"""Stored rejects through the transform again, each published once."""
