"""The errors browser: read-only pages over the reject store, rendered on the server."""
