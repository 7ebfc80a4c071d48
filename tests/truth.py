"""Where a model's ops really come from, found by running it eagerly: no tracer is involved."""

import os
import sys
from collections import defaultdict
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

_TORCH = os.path.dirname(torch.__file__)


def eager_places(model, inputs):
    """{(module path, "file.py:LINE"): the names of the torch functions called there}"""
    paths = {id(module): path for path, module in model.named_modules()}
    places = defaultdict(set)

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            frame, module, source = sys._getframe(1), None, None
            while frame and (module is None or source is None):
                file = frame.f_code.co_filename
                if source is None and not file.startswith(_TORCH):
                    source = f"{os.path.basename(file)}:{frame.f_lineno}"
                if module is None and frame.f_code.co_name == "_call_impl":
                    module = paths.get(id(frame.f_locals["self"]))
                frame = frame.f_back
            places[module, source].add(getattr(function, "__name__", ""))
            return function(*args, **(kwargs or {}))

    for tracing in (False, True):  # transformers has branches that only tracers take
        answers = dict.fromkeys(("is_compiling", "is_exporting"), lambda t=tracing: t)
        pretend = mock.patch.multiple(torch.compiler, **answers)
        with torch.no_grad(), pretend, Watch():
            model(*inputs)
    return dict(places)
