"""`debugtrt run script.py` beside `python script.py`. No script here imports torch."""

import os
import re
import signal
import subprocess
import sys
import textwrap
import time
import zipapp

import pytest

import debugtrt
from debugtrt.cli import main
from debugtrt.launch.signals import death_of

PYTHON = [sys.executable]
RUN = [sys.executable, "-m", "debugtrt", "run"]
VERDICT = re.compile(
    r"debugtrt: (Unchecked\. No graph reached Torch-TensorRT|Failed\. The program .*)\.\n\Z"
)

SCRIPTS = {
    "a_thread_waits_for_main": """
        import threading
        def wait():
            threading.main_thread().join()
            print("main has ended")
        threading.Thread(target=wait).start()
    """,
    "atexit_pickles_a_class": """
        import atexit, pickle
        class Mine: pass
        atexit.register(lambda: print(pickle.dumps(Mine())))
    """,
    "what_it_sees": """
        import sys
        print(__file__, __name__, __spec__, sys.argv, sys.path, "json" in sys.modules)
    """,
    "closes_its_output": """
        import sys
        with open("log", "w") as sys.stdout:
            print("hello")
        sys.stderr.close()
    """,
    "opens_a_file": "import os; print(os.open(__file__, os.O_RDONLY))",
    "raises": "1 / 0",
    "does_not_parse": "def",
    "exits_with_text": "raise SystemExit('no')",
    "exits_at_once": "import os; os._exit(5)",
    "is_interrupted": "raise KeyboardInterrupt",
    "reads_its_input": "import sys; print(sys.stdin.read())",
    "stops_in_pdb": "x = 42; breakpoint(); print('on')",
}


def finish(command, cwd, **environment):
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, **environment},
        input="p x\nc\n",
        capture_output=True,
        text=True,
        timeout=60,
    )
    return done.returncode, done.stdout, VERDICT.sub("", done.stderr)


def write(folder, code):
    (folder / "script.py").write_text(textwrap.dedent(code))


@pytest.mark.parametrize("name", SCRIPTS)
def test_status_and_output_are_pythons(name, tmp_path):
    write(tmp_path, SCRIPTS[name])
    target = ["script.py", "--verify", "--s", "--", "a b"]
    assert finish(RUN + target, tmp_path) == finish(PYTHON + target, tmp_path)


@pytest.mark.parametrize("target", ["-m app", "-mapp", "app", "app.pyz", "-"])
def test_so_are_those_of_other_targets(target, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__main__.py").write_text("import sys; print(sys.argv, sys.path)")
    zipapp.create_archive(tmp_path / "app")
    target = [*target.split(), "-o", "x", "--s"]
    assert finish(RUN + target, tmp_path) == finish(PYTHON + target, tmp_path)


def test_the_interpreters_flags_are_kept(tmp_path):
    write(tmp_path, "import sys; print(__debug__, sys.stdout.write_through)")
    command = [*PYTHON, "-O", "-u", *RUN[1:], "script.py"]
    assert finish(command, tmp_path) == (0, "False True\n", "")


def test_the_users_sitecustomize_runs_in_every_process(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("print('custom'); MINE = 1")
    code = "import sitecustomize; print(sitecustomize.MINE, flush=True)"
    write(
        tmp_path, f"{code}; import subprocess; subprocess.run({[*PYTHON, '-c', code]})"
    )
    _, output, _ = finish(
        [*RUN, "script.py"], tmp_path, PYTHONPATH=str(tmp_path / "site")
    )
    # The command's own process runs it too.
    assert sorted(output.split()) == ["1", "1", "custom", "custom", "custom"]


def test_each_run_has_an_id_of_its_own(tmp_path):
    write(tmp_path, "import os; print(os.environ['DEBUGTRT_RUN'])")
    assert len({finish([*RUN, "script.py"], tmp_path)[1] for _ in range(2)}) == 2
    assert finish([*RUN, "script.py"], tmp_path, DEBUGTRT_RUN="job7")[1] == "job7\n"


def started(folder, code):
    write(folder, code)
    process = subprocess.Popen(
        [*RUN, "script.py"],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A test run in a shell's background has SIGINT ignored, and would hand that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert process.stdout.readline() == "ready\n"
    return process


@pytest.mark.parametrize("send", ["kill", "killpg"], ids=["process", "group"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1"])
def test_a_signal_arrives_once(name, send, tmp_path):
    code = f"""
        import signal, sys, time
        got = []
        signal.signal(signal.{name}, lambda *_: got.append(1))
        print("ready", flush=True)
        signal.alarm(60)
        while not got:
            time.sleep(0.01)
        time.sleep(0.4)
        sys.exit(40 + len(got))
    """
    with started(tmp_path, code) as process:
        getattr(os, send)(process.pid, getattr(signal, name))
        assert process.wait(60) == 41


WAITS = """
    import time
    def wait():
        print("ready", flush=True); time.sleep(60)
    wait()
"""


def test_a_program_that_is_terminated_shows_where_it_was(tmp_path):
    with started(tmp_path, WAITS) as process:
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
        told = process.stderr.read()
    assert "killed by SIGTERM outside any compile" in told and "line 4 in wait" in told


def test_killing_the_command_kills_the_program(tmp_path):
    with started(tmp_path, WAITS) as process:
        began = time.monotonic()
        process.kill()
        assert process.stdout.read() == ""  # at its end once every writer has gone
    assert time.monotonic() - began < 50
    assert "has no end" in debugtrt.load(tmp_path / "debugtrt-recording").why().headline


def test_a_forked_worker_that_crashes_is_told_from_the_program(tmp_path):
    code = """
        import ctypes, os
        if os.fork() == 0:
            ctypes.string_at(0)
        os.wait()
    """
    write(tmp_path, code)
    status, _, told = finish([*RUN, "script.py"], tmp_path)
    assert status == 0 and "of the program crashed (Segmentation fault)" in told
    assert 'script.py", line 4' in told


def test_called_in_process_it_returns_and_leaves_no_trace(tmp_path, capfd):
    write(tmp_path, "import ctypes; ctypes.string_at(0)")
    before = dict(os.environ), list(sys.path), signal.getsignal(signal.SIGINT)
    status = main(["run", "-o", str(tmp_path / "out"), str(tmp_path / "script.py")])
    assert status == 128 + signal.SIGSEGV
    assert "killed by SIGSEGV" in capfd.readouterr().err
    assert before == (dict(os.environ), sys.path, signal.getsignal(signal.SIGINT))


def test_windows_statuses_tell_a_crash_from_ctrl_c_and_an_exit():
    statuses = 0xC0000005, 0xC000013A, 3
    assert list(map(death_of, statuses)) == ["exception 0xC0000005", "SIGINT", None]
