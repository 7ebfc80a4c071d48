"""Code that shows what a compile does to a model.

The compiler imports these modules while it is itself being imported, so they import the
rest of Torch-TensorRT inside functions only.
"""

# What this package offers. A version goes up when the compiler's calls into it change.
INTERFACE_VERSIONS = {
    "graph_hooks": 1,
    "whole_compile": 1,
    "hook_blocks": 1,
    "other_stages": 1,
    "changes": 2,
    "builds": 1,
    "node_io": 1,
    "layer_metadata": 1,
    "layer_names": 1,
    "fallback_reasons": 1,
    "partition_report": 1,
    "dryrun": 1,
    "extensions": 1,
    "node_links": 1,
    "node_matching": 1,
    "debug": 1,
}
