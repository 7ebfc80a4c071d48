"""Verify on pretrained models, and what it costs in memory.

python benchmarks/verify.py alarms [MODEL ...]   each finding, in float32 and float16
python benchmarks/verify.py memory [CHECK ...]   peak memory, against a plain dry run
"""

import argparse
import contextlib
import io
import resource
import subprocess
import sys
import time

import debugtrt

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


def dry_run(net, x, hooks):
    transcribe = torch.tensor([[50258, 50259, 50359, 50363]])  # Whisper's prompt
    inputs = (x, transcribe) if net.config.is_encoder_decoder else (x,)
    with torch.no_grad(), contextlib.redirect_stdout(io.StringIO()):
        program = torch.export.export(FirstOutput(net).eval(), inputs)
        torch_tensorrt.dynamo.compile(program, inputs, graph_hooks=hooks, dryrun=True)


def alarms(keys):
    for key in keys or MODELS:
        name, example = MODELS[key]
        for dtype in (torch.float32, torch.float16):
            torch.manual_seed(0)
            net, x = (
                transformers.AutoModel.from_pretrained(name).to(dtype),
                example(name),
            )
            verify, started = debugtrt.Verify(collect=True), time.process_time()
            dry_run(net, x.to(dtype) if x.is_floating_point() else x, [verify])
            print(f"{name} in {dtype}: {time.process_time() - started:.0f} s of CPU")
            for found in verify.findings:
                print(f"  {found['kind']}: {found['message']}", flush=True)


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
    dry_run(net, x, hooks)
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
    parser.add_argument("what", choices=["alarms", "memory", "peak"])
    parser.add_argument("more", nargs="*")
    arguments = parser.parse_args()
    if arguments.what == "alarms":
        alarms(arguments.more)
    elif arguments.what == "memory":
        memory(arguments.more or ["verify"])
    else:
        peak(*arguments.more)
