"""Tasks with an end, built on the pipeline."""
