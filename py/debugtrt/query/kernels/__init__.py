"""What TensorRT fused, and what each kernel, module and line costs."""
