"""Why some of Torch-TensorRT's tests fail without a GPU, for upstream_suite.py.

Each entry is a pattern for "test id: error", and the cause to which that was traced.
"""

# These say nothing about the software GPU, and are left out of its score.
OUT_OF_REACH = [
    (
        "needs a download|couldn't connect to|LocalEntryNotFoundError",
        "the test needs a download",
    ),
    ("no attribute 'quantize_op'", "the test needs nvidia-modelopt, and does not skip"),
    (
        r"only through the C\+\+ runtime|'TRTEngine' object has no attribute 'real_obj'",
        "the test needs the C++ runtime, and does not skip",
    ),
]
CAUSES = [
    (
        r"runtime_cache\w*\.py.*AssertionError: (False is not true|0 not greater)",
        "the test wants a runtime cache with kernels in it, which only a GPU compiles",
    ),
    (
        "test_workspace_is_allocated_in_bytes: AssertionError: 0 not greater",
        "the test wants the size of an engine's scratch memory, which only a GPU knows",
    ),
    ("it is to be refittable", "the test serializes a refittable engine"),
    (
        "test_complex_subgraph: .*unexpected ops|_refit: .*view_as_real is only supported",
        "the checkout's complex lowering is at fault: with the package of release 2.14.0, "
        "the test passes on the software GPU",
    ),
    ("no attribute 'num_io_tensors'", "the test loads an engine, and none was built"),
    (
        r"test_bool_mask_test: .*engine build failed",
        "the test builds a non-zero layer, which TensorRT-RTX cannot",
    ),
    (
        r"embedding_bag_with_ITensor_offsets_1: .*not close",
        "the test's last offset is short of the end. PyTorch's CPU kernel stops summing "
        "there, and the converter by design does not",
    ),
]
