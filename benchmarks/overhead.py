"""What debugtrt adds to a dry run of a narrow BERT: overhead.py [--layers 48] [MODE ...]

Each mode runs in a process of its own. The shares are below the run-to-run noise of a
compile, so debugtrt's own code is timed directly: a CPU clock runs while a call into it is
under way, and stops whenever it calls back into the compiler.
"""

import argparse
import contextlib
import gc
import io
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "examples")]

MODES = ("stock", "attached", "noop", "recorder")


class Clock:
    """CPU seconds on each side of the border between debugtrt and the compiler.

    Full garbage collections are the compiler's: they walk its heap, wherever they fall.
    """

    def __init__(self):
        self.seconds = {}
        self._stack = [None]
        self._since = time.process_time()
        gc.callbacks.append(self._on_gc)

    def _switch(self, account=None, leave=False):
        now, current = time.process_time(), self._stack[-1]
        self.seconds[current] = self.seconds.get(current, 0) + now - self._since
        self._stack.pop() if leave else self._stack.append(account)
        self._since = now

    def _on_gc(self, phase, details):
        if details["generation"] == 2:
            self._switch(leave=phase == "stop")

    def charging(self, account, function):
        def timed(*args, **kwargs):
            self._switch(account)
            try:
                return function(*args, **kwargs)
            finally:
                self._switch(leave=True)

        # This runs for each node's validator, where functools.wraps would be most of the cost.
        timed.__name__ = getattr(function, "__name__", "")
        return timed


def instrument(clock):
    """Time every core function that the edits call, and stop for what they call back."""
    from debugtrt.core import reporting, stages
    from debugtrt.patch.table import IMPORTS

    takes_step = {"observed", "reported", "observed_conversion", "noted", "run_pass"}
    skip = {"scoped", "compile_scope", "GraphHook", "Phase"}

    def timed(name, function):
        account = "report" if IMPORTS[name] in (".reporting", ".decisions") else "hooks"
        if name not in takes_step:
            return clock.charging(account, function)

        def with_step(step, *args):
            result = function(clock.charging(None, step), *args)
            return result if name == "run_pass" else clock.charging(account, result)

        return clock.charging(account, with_step)

    ours = {name for name, home in IMPORTS.items() if home.startswith(".")} - skip
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("torch_tensorrt."):
            for name in ours & set(vars(module)):
                if getattr(vars(module)[name], "__module__", "").startswith("debugtrt"):
                    vars(module)[name] = timed(name, vars(module)[name])
    stages._announce_result = clock.charging("hooks", stages._announce_result)
    reporter = reporting._Reporter
    reporter.on_exit = clock.charging("report", reporter.on_exit)
    reporting.build_report = clock.charging("report", reporting.build_report)


def measure(mode, layers, folder):
    import debugtrt

    debugtrt.detach()
    start = time.process_time()
    import torch
    import torch_tensorrt

    imported = time.process_time()
    if mode != "stock":
        debugtrt.attach()
    result = {"import": imported - start, "attach": time.process_time() - imported}

    from models import bert

    model, inputs = bert(layers)
    program = torch.export.export(model, tuple(inputs))
    clock, hooks = Clock(), []
    if mode == "noop":
        hooks = [lambda gm, info: None]
    if mode == "recorder":
        hooks = [debugtrt.Recorder(folder)]
    if mode != "stock":
        instrument(clock)

    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()) as report:
        torch_tensorrt.dynamo.compile(program, inputs, dryrun=True, graph_hooks=hooks)
    result["compile"] = time.process_time() - start
    result["ops"] = int(report.getvalue().split("consists of ")[1].split()[0])
    result["peak"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {**result, **{key: clock.seconds.get(key, 0) for key in ("hooks", "report")}}


def fastest(*command):
    """Seconds for a whole Python process, the best of five."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modes", nargs="*", default=MODES, metavar="MODE")
    parser.add_argument("--layers", type=int, default=48)
    parser.add_argument("--keep", metavar="DIR", help="where to leave the recording")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps(measure(arguments.modes[0], arguments.layers, arguments.keep)))
        return

    with tempfile.TemporaryDirectory() as scratch:
        folder, stock = arguments.keep or scratch, None
        for mode in arguments.modes:
            command = [sys.executable, __file__, "--child", mode, f"--keep={folder}"]
            command.append(f"--layers={arguments.layers}")
            done = subprocess.run(command, check=True, capture_output=True)
            run = json.loads(done.stdout.splitlines()[-1])
            rest = run["compile"] - run["hooks"] - run["report"]
            line = f"{mode:<9} {run['ops']} ops, {run['compile']:.1f} s, {run['peak']:.0f} MiB"
            if mode == "stock":
                stock = run
            else:
                line += f" ({run['peak'] / stock['peak'] - 1:+.1%})" if stock else ""
                line += f"; hooks {run['hooks'] / rest:.2%}, report {run['report'] / rest:.2%}"
                line += f"; attaching {run['attach'] / run['import']:.1%} of the import"
            print(line, flush=True)
        if "recorder" in arguments.modes:
            size = sum(file.stat().st_size for file in Path(folder).iterdir())
            why = fastest("-m", "debugtrt", "why", folder, "linear_100")
            torch = fastest("-c", "import torch")
            print(f"recording {size / 1e6:.2f} MB; why {why:.2f} s,", end=" ")
            print(f"{why / torch:.2f} of importing torch")


if __name__ == "__main__":
    main()
