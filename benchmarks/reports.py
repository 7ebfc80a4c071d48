"""How often `debugtrt run --verify` explains the scripts of report_scripts.py.

    python benchmarks/reports.py [--show] [CASE ...]

An explanation is right if it has the guilty line, what the case says that it must, and a next
step. The labels are model-labelled, and were written before the scripts ran. A script that
passes on this release is not counted.
"""

import argparse
import ast
import subprocess
import sys
import tempfile
from pathlib import Path

import debugtrt

SCRIPTS = Path(__file__).with_name("report_scripts.py")


def cases():
    """Each script's name, and the texts that its explanation must have."""
    source = SCRIPTS.read_text()
    lines = source.splitlines()
    for function in ast.parse(source).body:
        for decorator in getattr(function, "decorator_list", ()):
            # A marker stands on the last line of its statement.
            simple = (
                s
                for s in ast.walk(function)
                if isinstance(s, ast.stmt) and not hasattr(s, "body")
            )
            guilty = [
                f"{SCRIPTS.name}:{s.lineno}"
                for s in simple
                if "# guilty" in lines[s.end_lineno - 1]
            ]
            yield (
                function.name,
                guilty + [said.value.value for said in decorator.keywords],
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--show", action="store_true", help="print each explanation")
    options, scores = parser.parse_args(), []
    for name, wanted in cases():
        if options.names and name not in options.names:
            continue
        with tempfile.TemporaryDirectory() as folder:
            command = ["-m", "debugtrt", "run", "--verify", "-o", folder, SCRIPTS, name]
            done = subprocess.run(
                [sys.executable, *command], capture_output=True, text=True
            )
            answer = debugtrt.load(folder).why()
        if done.returncode == 0:
            print(f"{name}: passes on this release", flush=True)
            continue
        # A row that quotes the user's line must not count as saying what that line says.
        said = " ".join(
            line.partition("   ")[0] if "# guilty" in line else line
            for line in (
                text.strip().partition("  ")[2].strip() or text
                for text, _ in answer.lines()
            )
        )
        labels = {label for each in (answer, *answer.others) for label, _ in each.rows}
        scores.append(
            all(text in said for text in wanted)
            and bool(labels & {"next", "workaround"})
        )
        print(f"{name}: {'right' if scores[-1] else 'WRONG'}", flush=True)
        if options.show:
            print(
                done.stderr.partition("\ndebugtrt: recorded")[0][-500:],
                answer.text,
                sep="\n",
            )
    print(f"{sum(scores)} of {len(scores)} explained")


if __name__ == "__main__":
    main()
