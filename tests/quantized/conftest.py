"""These tests need ModelOpt. `make test` gives them a process of their own that has it."""

import importlib.util

if importlib.util.find_spec("modelopt") is None:
    collect_ignore_glob = ["*.py"]
