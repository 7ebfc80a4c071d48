"""Create the pinned environment of one release: make_env.py 2.13 .venv [more.txt ...]

`<release>.txt` pins torch and TensorRT-RTX. Its `# release:` line names the Torch-TensorRT
wheel, which is installed without its dependencies: 2.12 would pull in ExecuTorch, and 2.15
classic TensorRT.
"""

import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent


def relabel_as_rtx(env: Path) -> None:
    """Make a classic wheel run on TensorRT-RTX. Upstream goes by the distribution's name."""
    for info in env.glob("lib/*/site-packages/torch_tensorrt-*.dist-info"):
        metadata = info / "METADATA"
        text = metadata.read_text(encoding="utf-8")
        text = re.sub(r"(?m)^Name: .*", "Name: torch-tensorrt-rtx", text, count=1)
        metadata.write_text(text, encoding="utf-8")
        info.rename(info.with_name(info.name.replace("-", "_rtx-", 1)))
        # These link against classic TensorRT. Without them upstream runs in Python alone.
        for library in info.parent.glob("torch_tensorrt/lib/libtorchtrt*.so"):
            library.unlink()


def drop_broken_plugin_package(env: Path) -> None:
    """TensorRT-RTX 1.4 ships `plugin` without its bindings, and 2.11 trips over it."""
    for plugin in env.glob("lib/*/site-packages/tensorrt_rtx/plugin"):
        if not (plugin.parents[1] / "tensorrt_rtx_bindings/plugin").exists():
            shutil.rmtree(plugin)


def main(release: str, folder: str, *more: str) -> None:
    pins = HERE / f"{release}.txt"
    wheel = pins.read_text().split("# release:")[1].strip()
    env = Path(folder)
    if not (env / "bin/python").exists():
        venv.create(env, with_pip=True)
    install = [str(env / "bin/python"), "-m", "pip", "install", "--quiet"]
    requirements = [f"--requirement={path}" for path in (pins, *more)]
    subprocess.run([*install, *requirements, "--editable", HERE.parent], check=True)

    version = wheel.split("==")[1]
    if not any(env.glob(f"lib/*/site-packages/torch_tensorrt_rtx-{version}.dist-info")):
        subprocess.run([*install, "--no-deps", wheel], check=True)
        relabel_as_rtx(env)
    if release == "2.11":
        drop_broken_plugin_package(env)


if __name__ == "__main__":
    main(*sys.argv[1:])
