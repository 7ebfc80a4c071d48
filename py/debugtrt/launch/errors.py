"""What stops a launch."""


class LaunchError(Exception):
    """A program can't be run as asked. The message says what to do instead."""
