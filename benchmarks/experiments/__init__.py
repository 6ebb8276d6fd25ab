"""The functions that the `[[tables]]` entries of the configs call. Each yields a header and then its rows."""
