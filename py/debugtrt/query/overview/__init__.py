"""Answers about a whole run: `summary`, `compare` and `check`."""
