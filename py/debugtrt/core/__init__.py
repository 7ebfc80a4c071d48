"""Code that shows what a compile does to a model.

The compiler imports these modules while it is itself being imported, so they import the
rest of Torch-TensorRT inside functions only.
"""
