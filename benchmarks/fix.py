"""`debugtrt fix` on pretrained models: the options, the builds and the time.

python benchmarks/fix.py [detr] [whisper] [minilm]
"""

import resource
import subprocess
import sys


def detr(torch, transformers):
    net = transformers.AutoModelForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50"
    )
    return net, {"pixel_values": torch.rand(1, 3, 320, 320)}, None


def whisper(torch, transformers):
    net = transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")
    inputs = {
        "input_features": torch.randn(1, 80, 3000),
        "decoder_input_ids": torch.tensor([[50258, 50259, 50359, 50363]]),
    }
    return net, inputs, (None, {1: torch.export.Dim("length", min=2, max=448)})


def minilm(torch, transformers):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    texts = ["A debugger must never guess.", "Nor change what it observes, ever."]
    batch = transformers.AutoTokenizer.from_pretrained(name)(
        texts, padding=True, return_tensors="pt"
    )
    inputs = {key: batch[key] for key in ("input_ids", "attention_mask")}
    dim = torch.export.Dim
    sizes = {0: dim("batch", min=2, max=8), 1: dim("length", min=2, max=128)}
    return transformers.AutoModel.from_pretrained(name), inputs, (sizes, sizes)


MODELS = {model.__name__: model for model in (detr, whisper, minilm)}


def compile_model(name):
    """The program that `fix` is given."""
    import torch
    import torch_tensorrt
    import transformers

    net, inputs, dynamic = MODELS[name](torch, transformers)
    more = {"use_cache": False} if name == "whisper" else {}

    class FirstOutput(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.net = net

        def forward(self, *values):
            return self.net(**dict(zip(inputs, values, strict=True)), **more)[0]

    values, shapes = tuple(inputs.values()), dynamic and {"values": dynamic}
    with torch.no_grad():
        program = torch.export.export(
            FirstOutput().eval(), values, dynamic_shapes=shapes
        )
        torch_tensorrt.dynamo.compile(program, list(values))


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--compile"]:
        compile_model(sys.argv[2])
        sys.exit()
    for name in sys.argv[1:] or MODELS:
        before = cpu_seconds()
        fix = [sys.executable, "-m", "debugtrt", "fix", __file__, "--compile", name]
        subprocess.run(fix, check=False)
        print(f"{name}: {cpu_seconds() - before:.0f} s of CPU\n", flush=True)
