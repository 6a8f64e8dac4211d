"""Hydrolix-format transforms: records in, typed rows out."""
