"""Run the real compiler, up to and including the engine build, with no GPU."""
