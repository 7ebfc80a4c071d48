"""Why some of Torch-TensorRT's tests fail without a GPU, for upstream_suite.py.

Each entry is a pattern for "test id: error", and the cause to which that was traced.
"""

# These say nothing about the software GPU, and are left out of its score.
OUT_OF_REACH = [
    ("needs a download|couldn't connect to|offline", "the test needs a download"),
]
CAUSES = [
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
