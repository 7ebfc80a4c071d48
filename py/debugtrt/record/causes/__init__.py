"""Work out what caused a failure, from evidence alone.

failure.py   `find_cause`, for a stage that failed
frames.py    what a traceback's frames say: the node in hand, and whose code raised
values.py    follow a bad value back to the converter, pass or op that made it
quantized_builds.py  which kind of quantized layer the builder refuses
sizes.py     sizes that depend on data, and the ranges that they were given
options.py   options of the compile call that are the cause
wording.py   put a binding's or a builder's dump into words
early.py     failures before the first stage: export, and the inputs
warnings.py  TensorRT's warnings that mean a broken engine
"""
