"""The long-running consumer."""
