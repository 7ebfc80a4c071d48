"""Hooks that write a compile down: `Recorder` and `SaveGraphs`."""
