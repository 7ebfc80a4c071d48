"""Read a recording and answer questions about it. Nothing here imports torch."""
