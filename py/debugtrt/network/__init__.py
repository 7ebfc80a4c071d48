"""TensorRT networks: reading one back from the converters, and running it on the CPU."""
