"""Graph hooks, layer names, debug logging and the partition report.

The compiler imports these modules while it is itself being imported, so they import the
rest of Torch-TensorRT inside functions only.
"""
