"""Find where float16 or bfloat16 ruins a model's result, and what mends it.

hook.py       `CheckPrecision`: which graphs of a compile are checked, and how
shadow.py     computes a running graph a second time, in other dtypes
products.py   cuts a wide matrix product into narrow ones, to save memory
drift.py      how far one tensor is from its float32 counterpart
spread.py     runs the two side by side, and follows each error to the outputs
layers.py     the values that converters add between a node's inputs and its result
cures.py      tries remedies
wording.py    the findings

quantization.py      follows a quantized model through its compile and its calls
quantizer_costs.py   finds what each quantizer costs
quantizer_causes.py  finds why a quantizer loses too much, and what helps
"""
