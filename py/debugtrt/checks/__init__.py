"""Hooks that judge a compile: `Verify`, `CheckPrecision` and the converter check."""
