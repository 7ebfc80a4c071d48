"""Run Torch-TensorRT's own examples, unmodified, under `debugtrt run` with no GPU.

    python benchmarks/upstream_examples.py CHECKOUT [NAME ...]

It prints a row for each script in examples/dynamo: that it runs, or its last error. The row
`static_cache` is the recipe in tools/llm, on two layers of pretrained SmolLM2-135M, and runs
only if its tokens are eager's. The logs are left in build/upstream-examples.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from debugtrt.query.reader import read_recording

BUILD = Path(__file__).resolve().parents[1] / "build/upstream-examples"
MODEL = "HuggingFaceTB/SmolLM2-135M"
# The scripts that have a required argument.
ARGUMENTS = {"cross_runtime_compilation_for_windows": ["--path", "resnet.ep"]}


def run(name, script, arguments, seconds):
    """The script's output, and what to say of it."""
    command = [
        sys.executable,
        "-m",
        "debugtrt",
        "run",
        "-o",
        BUILD / "recordings" / name,
    ]
    shutil.rmtree(command[-1], ignore_errors=True)
    scratch = BUILD / "tmp"
    scratch.mkdir(exist_ok=True)
    with (BUILD / f"{name}.log").open("w+", errors="replace") as log:
        child = subprocess.Popen(
            [*command, script.name, *arguments],
            cwd=script.parent,
            env={**os.environ, "TMPDIR": str(scratch)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            child.wait(seconds)
        except subprocess.TimeoutExpired:
            child.terminate()
            child.wait()
            return "", f"stopped after {seconds} s"
        log.seek(0)
        output = log.read()
    recording, _ = read_recording(BUILD / "recordings" / name)
    (end,) = (each.end for each in recording.logs if each.end)
    if end.failure is None:
        failed = sum(each.status != "compiled" for each in recording.compiles)
        went_on = f"runs, past {failed} compile(s) that fail" if failed else "runs"
        return output, went_on if recording.compiles else "ends before it compiles"
    errors = re.findall(r"(?m)^[\w.]*(?:Error|Exception|Failed)\b.*", output)
    return output, (errors or [end.failure])[-1][:160]


def static_cache(checkout, seconds):
    from transformers import AutoModelForCausalLM

    folder = BUILD / "smollm2-two-layers"
    model = AutoModelForCausalLM.from_pretrained(MODEL, num_hidden_layers=2)
    model.save_pretrained(folder)
    arguments = ["--model", folder, "--tokenizer", MODEL, "--cache", "static_v1"]
    arguments += [
        "--model_precision",
        "FP16",
        "--num_tokens",
        "16",
        "--enable_pytorch_run",
    ]
    output, verdict = run(
        "static_cache", checkout / "tools/llm/run_llm.py", arguments, seconds
    )
    same = "PyTorch and TensorRT outputs match: True" in output
    return verdict if same or verdict != "runs" else "its tokens are not eager's"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path, help="a clone of pytorch/TensorRT")
    parser.add_argument("names", nargs="*", help="the scripts to run; all by default")
    parser.add_argument("--seconds", type=int, default=900, help="for each script")
    options = parser.parse_args()
    copy = BUILD / "checkout"  # some scripts write beside themselves
    for folder in ("examples/dynamo", "tools/llm"):
        shutil.copytree(options.checkout / folder, copy / folder, dirs_exist_ok=True)
    scripts = {path.stem: path for path in sorted(copy.glob("examples/dynamo/*.py"))}
    for name in options.names or [*scripts, "static_cache"]:
        start = time.monotonic()
        if name == "static_cache":
            verdict = static_cache(copy, options.seconds)
        else:
            _, verdict = run(
                name, scripts[name], ARGUMENTS.get(name, []), options.seconds
            )
        print(f"{name:40} {time.monotonic() - start:4.0f} s  {verdict}", flush=True)


if __name__ == "__main__":
    main()
