"""Reports and fixes from Torch-TensorRT's tracker, rewritten as GPU scripts. See reports.py.

Each has the number of its issue or pull request. `# guilty` marks the line to name, and
`says` is what the answer must say beyond that. A script checks its own results, as a test would.
"""

import sys
import tempfile
from pathlib import Path

import torch
import torch_tensorrt
from torch import nn
from torch.export import Dim
from torch.nn import functional
from torch.testing import assert_close

CASES = {}


def case(upstream, says=""):
    return lambda script: CASES.setdefault(script.__name__, script)


class Model(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def rand(*shape, **options):
    return torch.rand(*shape, device="cuda", **options)


def compiled(model, *inputs, dynamic=None, **options):
    model = (model if isinstance(model, nn.Module) else Model(model)).cuda().eval()
    shapes = {"inputs": dynamic} if dynamic else None
    program = torch.export.export(model, inputs, dynamic_shapes=shapes)
    return torch_tensorrt.dynamo.compile(
        program, list(inputs), min_block_size=1, **options
    )


def scratch(name):
    return str(Path(tempfile.mkdtemp()) / name)


@case(4466)
def state_made_inside_the_function():
    def accumulate(x):
        total = torch.zeros(8, device="cuda")  # guilty
        torch._dynamo.graph_break()
        total += x * 2
        return total + 1

    model = torch.compile(accumulate, backend="tensorrt", options={"min_block_size": 1})
    for _ in range(2):
        assert_close(
            model(torch.ones(8, device="cuda")), torch.full((8,), 3.0, device="cuda")
        )


@case(4517)
def values_narrower_than_keys():
    def attend(q, k, v):
        mixed = functional.scaled_dot_product_attention(q * 2, k, v)  # guilty
        return mixed.relu()

    inputs = (
        rand(1, 2, 16, 48).half(),
        rand(1, 2, 16, 48).half(),
        rand(1, 2, 16, 32).half(),
    )
    assert_close(
        compiled(attend, *inputs)(*inputs), attend(*inputs), atol=0.01, rtol=0.01
    )


@case(4516)
def complex_cast():
    def rotate(z):
        narrow = (z * z).to(torch.complex64)  # guilty
        return torch.view_as_real(narrow).sin()

    z = rand(3, 4, dtype=torch.complex128)
    assert_close(compiled(rotate, z, truncate_double=True)(z), rotate(z))


@case(4518)
def associative_scan():
    from torch._higher_order_ops.associative_scan import associative_scan

    def combine(left, right):
        return left[0] * right[0], right[0] * left[1] + right[1]

    def recur(a, b):
        _, state = associative_scan(combine, (a.sigmoid(), b), dim=0)  # guilty
        return state.tanh()

    a, b = rand(8, 4), rand(8, 4)
    want = [b[0]]
    for gate, step in zip(a.sigmoid()[1:], b[1:], strict=True):
        want.append(gate * want[-1] + step)
    assert_close(compiled(recur, a, b)(a, b), torch.stack(want).tanh())


@case(4505, says="inputs")
def only_keyword_inputs():
    class Keywords(nn.Module):
        def forward(self, *, x):
            return x.sin() + 1

    x = rand(2, 3)
    program = torch.export.export(Keywords(), (), {"x": x})
    torch_tensorrt.dynamo.compile(program, inputs=(), kwarg_inputs={"x": x})(
        x=x
    )  # guilty


@case(4472)
def cache_of_a_submodule():
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", torch.zeros(1, 2, 4, 8))

        def forward(self, x):
            self.rows[:, :, 1:2] = x + self.rows[:, :, 1:2]  # guilty
            return self.rows.sum(2)

    x, eager = rand(1, 2, 1, 8), Cache().cuda()
    model = compiled(nn.Sequential(Cache()), x)
    for _ in range(2):
        assert_close(model(x), eager(x))


@case(4446, says="retrace")
def split_model_saved_without_retracing():
    def split(x, y):
        first = x.sin() + y
        return (torch.lgamma(first) * x).cos(), torch.lgamma(y)

    x, y, file = rand(2, 3), rand(2, 3), scratch("split.ep")
    torch_tensorrt.save(
        compiled(split, x, y), file, inputs=[x, y], retrace=False
    )  # guilty
    assert_close(torch_tensorrt.load(file).module()(x, y), split(x, y))


@case(4446, says="retrace")
def keywords_saved_in_another_order():
    class Difference(nn.Module):
        def forward(self, x, *, plus, minus):
            return x + plus - 2 * minus

    x, named, file = rand(4), {"plus": rand(4), "minus": rand(4)}, scratch("named.ep")
    program = torch.export.export(Difference(), (x,), named)
    model = torch_tensorrt.dynamo.compile(
        program, [x], kwarg_inputs=named, min_block_size=1
    )
    turned = dict(reversed(named.items()))
    torch_tensorrt.save(
        model, file, arg_inputs=[x], kwarg_inputs=turned, retrace=False
    )  # guilty
    assert_close(
        torch_tensorrt.load(file).module()(x, **turned), Difference()(x, **named)
    )


@case(4480, says="retrace")
def integer_parameter_saved():
    class Lookup(nn.Module):
        def __init__(self):
            super().__init__()
            self.order = nn.Parameter(torch.tensor([2, 0, 1]), requires_grad=False)

        def forward(self, x):
            return x.sin().index_select(1, self.order).cos()

    x, left = rand(2, 3), {"torch.ops.aten.index_select.default"}
    model = compiled(Lookup(), x, torch_executed_ops=left)
    torch_tensorrt.save(
        model, scratch("lookup.ep"), inputs=[x], retrace=False
    )  # guilty


@case(3174, says="dynamic")
def dynamic_model_saved_at_one_size():
    x, file = rand(4, 8), scratch("batch.ep")
    model = compiled(
        lambda x: x.sin() * 2, x, dynamic=({0: Dim("batch", min=2, max=16)},)
    )
    torch_tensorrt.save(model, file, inputs=[x])  # guilty
    torch_tensorrt.load(file).module()(rand(8, 8))


@case(3823)
def attention_saved():
    class Attend(nn.Module):
        def __init__(self):
            super().__init__()
            self.heads = nn.MultiheadAttention(32, 4, bias=False, batch_first=True)

        def forward(self, x):
            return self.heads(x, x, x, need_weights=False)[0]  # guilty

    x = rand(1, 16, 32)
    model = torch_tensorrt.compile(Attend().cuda().eval(), ir="dynamo", inputs=[x])
    torch_tensorrt.save(model, scratch("attention.ep"), inputs=[x])


@case(4226, says="custom_engine_cache")
def cache_under_the_tutorials_name():
    from torch_tensorrt.dynamo._engine_cache import DiskEngineCache

    folder, x = Path(scratch("cache")), rand(2, 8)
    options = {"cache_built_engines": True, "immutable_weights": False}
    options["engine_cache_dir"] = scratch("elsewhere")
    compiled(
        nn.Linear(8, 8),
        x,
        engine_cache=DiskEngineCache(str(folder), 1 << 30),
        **options,
    )
    assert any(folder.iterdir())


@case(3909, says="immutable_weights")
def cache_with_fixed_weights():
    folder, x = Path(scratch("cache")), rand(2, 8)
    compiled(nn.Linear(8, 8), x, cache_built_engines=True, engine_cache_dir=str(folder))
    assert any(folder.iterdir())


@case(2744)
def tensors_made_on_the_cpu():
    def scatter(features, cells):
        image = torch.zeros(16, 4).to(features.device)
        kept = cells != -1
        image[cells[kept]] = features[kept]  # guilty
        return image.relu()

    features, cells = rand(6, 4), torch.tensor([3, 9, -1, 0, -1, 5], device="cuda")
    assert_close(
        compiled(scatter, features, cells)(features, cells), scatter(features, cells)
    )


@case(4477)
def sizes_handed_between_engines():
    def fold(x):
        rows = torch.lgamma(x.sin() + 2)
        return rows.reshape(x.shape[1], x.shape[0] * 2).cos()  # guilty

    sizes = {0: Dim("rows", min=2, max=8), 1: Dim("columns", min=2, max=8)}
    model = compiled(fold, rand(3, 4, 2), dynamic=(sizes,))
    assert_close(model(x := rand(5, 6, 2)), fold(x))


@case(4455)
def write_into_a_dynamic_slice():
    def paste(x, patch):
        y = x.sin()
        y[:, 1 : 1 + patch.shape[1]] = patch  # guilty
        return y * 2

    sizes = {0: Dim("batch", min=2, max=8)}
    model = compiled(
        paste, rand(3, 9), rand(3, 4), dynamic=(sizes, {**sizes, 1: Dim("n", max=7)})
    )
    inputs = rand(5, 9), rand(5, 2)
    assert_close(model(*inputs), paste(*inputs))


@case(4353)
def any_of_fractions():
    def flag(x):
        present = torch.any(x - 0.5, dim=1)  # guilty
        return present.float() + 1

    x = torch.tensor([[0.0, 1.0], [0.5, 0.5], [0.75, 0.5]], device="cuda")
    assert_close(compiled(flag, x)(x), flag(x))


@case(4443)
def returned_constant_is_edited():
    def start(x):
        state = torch.zeros(4, device="cuda")  # guilty
        return x.sin(), state

    x = rand(4)
    model = compiled(start, x)
    model(x)[1].add_(1)
    assert_close(model(x), start(x))


@case(2744, says="cuda")
def called_with_a_tensor_on_the_cpu():
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = nn.Parameter(torch.ones(4))

        def forward(self, x):
            return (torch.copysign(x, self.scale) * 2).sin()

    model = compiled(
        Scaled(), rand(4), torch_executed_ops={"torch.ops.aten.copysign.Tensor"}
    )
    model(torch.rand(4))  # guilty


@case(3377, says="mask")
def called_without_a_keyword():
    class Masked(nn.Module):
        def forward(self, x, mask=None):
            return x.sin() if mask is None else x.sin() * mask

    x = rand(4)
    model = torch_tensorrt.compile(Masked(), inputs=[x], kwarg_inputs={"mask": rand(4)})
    model(x)  # guilty


@case(4233, says="shared_dims")
def two_inputs_that_share_a_size():
    spec = {"min_shape": (1, 8), "opt_shape": (4, 8), "max_shape": (16, 8)}

    class Sum(nn.Module):
        def forward(self, x, y):
            return x.sin() + y.reshape(x.shape[0], 8)  # guilty

    inputs = [torch_tensorrt.Input(**spec, name=name) for name in "xy"]
    model = torch_tensorrt.compile(Sum(), inputs=inputs, min_block_size=1)
    model(rand(2, 8), rand(2, 8))


@case(3932, says="immutable_weights")
def refit_of_fixed_weights():
    x = rand(2, 8)
    model = compiled(nn.Linear(8, 8), x)
    update = torch.export.export(nn.Linear(8, 8).cuda(), (x,))
    torch_tensorrt.dynamo.refit_module_weights(model, update, arg_inputs=[x])  # guilty


@case(4326)
def window_from_the_end():
    def last(x):
        recent = x.sin()[:, -x.shape[0] :]  # guilty
        return recent * 2

    model = compiled(last, rand(3, 12), dynamic=({0: Dim("batch", min=2, max=8)},))
    assert_close(model(x := rand(5, 12)), last(x))


@case(4247, says="pre_allocated")
def outputs_that_are_written_over():
    x = rand(4)
    model = compiled(lambda x: x.sin() * 2, x)
    with torch_tensorrt.runtime.enable_pre_allocated_outputs(model):  # guilty
        results = [model(x * n) for n in range(4)]
    assert_close(results, [(x * n).sin() * 2 for n in range(4)])


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.no_grad():
        CASES[sys.argv[1]]()
