import torch
import torch_tensorrt

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FRONTENDS = [("dynamo",), ("torch_compile",)]


class FunctionModule(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class BlockModel(torch.nn.Module):
    """A model whose ops, those of `function`, are in the module `block`."""

    def __init__(self, function):
        super().__init__()
        self.block = FunctionModule(function)

    def forward(self, x):
        return self.block(x)


class InfoList(list):
    """A graph hook that keeps each `info`."""

    def __call__(self, gm, info):
        self.append(info)

    def names(self, phase):
        return [info.name for info in self if info.phase == phase]


def compile_function(function, ir="dynamo", **options):
    torch._dynamo.reset()
    x = torch.rand(2, 4, device=DEVICE)
    options = {"min_block_size": 1, "pass_through_build_failures": True, **options}
    compiled = torch_tensorrt.compile(BlockModel(function).eval(), ir, [x], **options)
    if ir == "torch_compile":
        compiled(x)
    return compiled


def infos_of(function, ir="dynamo", **options):
    infos = InfoList()
    compile_function(function, ir, graph_hooks=infos, **options)
    return infos
