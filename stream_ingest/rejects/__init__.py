"""Rejects at rest: their files, the archiver that writes them, and search."""
