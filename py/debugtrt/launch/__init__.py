"""Run a user's program or `.pt2` file in a child process, once or as trials."""
