"""FX graphs, as tools use them.

hook_api/        the hook interface, and what the tools add to it
frozen.py        a copy of a graph that later stages can't change
execution.py     run one node by node, with a callback for each value
operations.py    call one node's op in PyTorch
cpu_kernels.py   references for the ops that PyTorch has only for CUDA
stored.py        lend a run the user's weights and inputs without risking them
analysis.py      which nodes and results matter, and which tensors may be written to
forms.py         whether a converter's result has the shape and dtype that the graph states
code_places.py   where the converter or the pass behind a node is written
remedies.py      the options that keep nodes out of TensorRT
wishes.py        what the user asked for, which export and the compiler forget
node_facts.py    what a finding says of a node
validators.py    why a converter's validator refused a node
counterparts.py  which nodes of two stages should have the same value
calls.py         see each call of a compiled module
quantizers.py    references for ModelOpt's quantize ops
work.py          a graph's multiply-adds, and the sizes of its inputs
"""
