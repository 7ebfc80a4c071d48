"""How the nodes inside nested graphs are named."""


def branch_key(path: str, name: str) -> str:
    """A node's key: its name, or `path/name` inside the nested graph at `path`."""
    return f"{path}/{name}" if path else name
