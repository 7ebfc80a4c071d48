"""Verify on pretrained models: false alarms, the least error that it sees, and its cost.

python benchmarks/verify.py alarms [MODEL ...]   each finding, in three dtypes on both paths
python benchmarks/verify.py planted [MODEL ...]  the least error of a pass or converter caught
python benchmarks/verify.py time [MODEL ...]     its CPU time, in eager passes of the model
python benchmarks/verify.py memory [CHECK ...]   peak memory, against a plain dry run

`alarms` builds each engine, and with no GPU runs it on the software GPU.
"""

import argparse
import bisect
import contextlib
import io
import itertools
import os
import resource
import statistics
import subprocess
import sys
import time
from unittest import mock

os.environ.setdefault("DEBUGTRT_STAND_IN", "1")

import debugtrt
from debugtrt.checks.verify.runner import EngineRunner

# isort: split
import torch
import torch_tensorrt
import transformers

TEXT = "A debugger must not change what it observes, and it must never guess at all."


def tokens(name):
    return transformers.AutoTokenizer.from_pretrained(name)(
        TEXT, return_tensors="pt"
    ).input_ids


def image(name):
    """Smooth, as a photograph is, and normalized as these models expect."""
    coarse = torch.randn(1, 3, 14, 14)
    return torch.nn.functional.interpolate(coarse, size=224, mode="bicubic")


def speech(name):
    seconds = torch.arange(5 * 16000) / 16000
    chirp = torch.sin(2000 * seconds**2).numpy()
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    return extractor(chirp, sampling_rate=16000, return_tensors="pt").input_features


MODELS = {
    "resnet": ("microsoft/resnet-50", image),
    "bert": ("google-bert/bert-base-uncased", tokens),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", tokens),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M", tokens),
    "gpt2": ("openai-community/gpt2", tokens),
    "vit": ("google/vit-base-patch16-224", image),
    "whisper": ("openai/whisper-tiny", speech),
}


class FirstOutput(torch.nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, x, prompt=None):
        more = {"use_cache": False} if hasattr(self.net.config, "use_cache") else {}
        if prompt is not None:
            more["decoder_input_ids"] = prompt
        return self.net(x, **more)[0]


DTYPES = torch.float32, torch.float16, torch.bfloat16


def inputs_for(net, x):
    transcribe = torch.tensor([[50258, 50259, 50359, 50363]])  # Whisper's prompt
    return (x, transcribe.to(x.device)) if net.config.is_encoder_decoder else (x,)


def by_export(net, x, hooks, **options):
    inputs = inputs_for(net, x)
    with torch.no_grad(), contextlib.redirect_stdout(io.StringIO()):
        program = torch.export.export(FirstOutput(net).eval(), inputs)
        torch_tensorrt.dynamo.compile(program, inputs, graph_hooks=hooks, **options)


def by_torch_compile(net, x, hooks):
    torch.compiler.reset()
    options = {"graph_hooks": hooks, "pass_through_build_failures": True}
    with torch.no_grad():
        compiled = torch.compile(
            FirstOutput(net).eval(), backend="tensorrt", options=options
        )
        compiled(*inputs_for(net, x))


def load(key, dtype, device):
    name, example = MODELS[key]
    torch.manual_seed(0)
    net, x = (
        transformers.AutoModel.from_pretrained(name).to(device, dtype),
        example(name),
    )
    return net, x.to(device, dtype if x.is_floating_point() else x.dtype)


class VerifyEngines(debugtrt.Verify):
    """It takes the software GPU's engines for real ones, so that their check runs too."""

    def _runner(self):
        return EngineRunner()


def alarms(keys):
    faults = 0
    for key, dtype in itertools.product(keys or MODELS, DTYPES):
        net, x = load(key, dtype, "cuda")
        for path in (by_export, by_torch_compile):
            verify = VerifyEngines(collect=True)
            print(f"{key} in {dtype}, {path.__name__}")
            try:
                path(net, x, [verify])
            except Exception as error:
                print(f"  the compile fails: {str(error).splitlines()[0][:200]}")
            for found in verify.findings:
                faults += found.get("faults", 0)
                print(f"  {found['kind']}: {found['message']}", flush=True)
    return faults


ACTIVATIONS = torch.ops.aten.relu.default, torch.ops.aten.gelu.default
ERRORS = 0.3, 0.1, 0.03, 0.01, 0.003, 0.001, 0.0003, 0.0001


def middle_activation(graph):
    nodes = [node for node in graph.nodes if node.target in ACTIVATIONS]
    return nodes[len(nodes) // 2]


@contextlib.contextmanager
def wrong_pass(error):
    def scale(gm, settings):
        node = middle_activation(gm.graph)
        with gm.graph.inserting_after(node):
            scaled = gm.graph.call_function(
                torch.ops.aten.mul.Tensor, (node, 1 + error)
            )
        scaled.meta["val"] = node.meta["val"]
        node.replace_all_uses_with(scaled, lambda user: user is not scaled)
        return gm

    passes = torch_tensorrt.dynamo.lowering.ATEN_POST_LOWERING_PASSES
    passes.add_pass_with_index(scale)
    try:
        yield
    finally:
        passes.passes.remove(scale)


@contextlib.contextmanager
def wrong_converter(error):
    conversion = torch_tensorrt.dynamo.conversion
    usual = conversion.TRTInterpreter.call_function

    def scale(self, target, args, kwargs):
        result = usual(self, target, args, kwargs)
        if target in ACTIVATIONS and self._cur_node is middle_activation(
            self.module.graph
        ):
            multiply = conversion.impl.elementwise.mul
            return multiply(self.ctx, target, None, "planted", result, 1 + error)
        return result

    with mock.patch.object(conversion.TRTInterpreter, "call_function", scale):
        yield


def planted(keys):
    """One activation in the middle of the model is made too large by a share."""
    for key, dtype in itertools.product(keys or ["minilm"], DTYPES):
        net, x = load(key, dtype, "cpu")
        for plant in (wrong_pass, wrong_converter):

            def is_missed(error, net=net, x=x, plant=plant):
                verify = debugtrt.Verify(collect=True)
                with plant(error):
                    by_export(net, x, [verify], dryrun=True)
                return not verify.findings[-1]["faults"]

            caught = ERRORS[: bisect.bisect_left(ERRORS, True, key=is_missed)]
            least = f"{caught[-1]:.2%}" if caught else "none"
            print(f"{key} in {dtype}, {plant.__name__}: {least}", flush=True)


class TimedVerify(debugtrt.Verify):
    seconds = 0.0

    def before_stage(self, gm, info):
        self.seconds += cpu_seconds(super().before_stage, gm, info)

    def __call__(self, gm, info):
        self.seconds += cpu_seconds(super().__call__, gm, info)


def cpu_seconds(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


def cost(keys):
    """At a batch of 8, and 128 tokens, in a dry run on one thread."""
    torch.set_num_threads(1)
    missed = False
    for key in keys or ["resnet", "bert"]:
        net, x = load(key, torch.float32, "cpu")
        x = (
            x.repeat(8, 1, 1, 1)
            if x.dim() == 4
            else x.repeat(8, 8)[:, :128].contiguous()
        )
        with torch.no_grad():
            eager = statistics.median(cpu_seconds(net.eval(), x) for _ in range(3))
        verify = TimedVerify()
        by_export(net, x, [verify], dryrun=True)
        passes = verify.seconds / eager
        print(f"{key}: {passes:.1f} passes of {eager:.1f} s (target 6)", flush=True)
        missed |= passes > 6
    return missed


CHECKS = {"none": None, "verify": debugtrt.Verify, "precision": debugtrt.CheckPrecision}


def peak(length, check):
    """Print the peak memory of this process, in bytes."""
    sizes = {"hidden_size": 768, "intermediate_size": 2048, "num_attention_heads": 12}
    config = transformers.LlamaConfig(vocab_size=32000, num_hidden_layers=7, **sizes)
    net, x = (
        transformers.LlamaForCausalLM(config),
        torch.randint(32000, (1, int(length))),
    )
    hooks = [CHECKS[check]()] if CHECKS[check] else []
    by_export(net, x, hooks, dryrun=True)
    weights = (
        f"{sum(weight.nbytes for weight in net.parameters()) / 1e6:.0f} MB of weights"
    )
    said = hooks[0].findings[-1]["message"] if hooks else weights
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, said)


def memory(checks):
    for length in (256, 768):
        peaks = {}
        for check in ("none", *checks):
            command = [sys.executable, __file__, "peak", str(length), check]
            done = subprocess.run(
                command, stdout=subprocess.PIPE, text=True, check=True
            )
            size, _, said = done.stdout.strip().partition(" ")
            peaks[check] = int(size) / 1e9
            ratio = peaks[check] / peaks["none"]
            print(
                f"{length} tokens, {check}: {peaks[check]:.2f} GB, {ratio:.2f}x. {said}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["alarms", "planted", "time", "memory", "peak"])
    parser.add_argument("more", nargs="*")
    arguments = parser.parse_args()
    if arguments.what == "alarms":
        sys.exit(bool(alarms(arguments.more)))
    elif arguments.what == "time":
        sys.exit(cost(arguments.more))
    elif arguments.what == "planted":
        planted(arguments.more)
    elif arguments.what == "memory":
        memory(arguments.more or ["verify"])
    else:
        peak(*arguments.more)
