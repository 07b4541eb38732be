"""Builds the Python of .python-version so that it loads TFX's wheels on any x86-64 Linux.

The ml-metadata and TFDV wheels need glibc 2.39 and GCC 14's libstdc++. On an older host, the
interpreter is pointed at conda-forge's copies of both. Virtual environments, Jupyter kernels and
Beam workers that start from it then need nothing more. None of this needs root.

    python make_runtime.py PREFIX    # needs py-rattler
"""

import asyncio
import platform
import subprocess
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

GLIBC = (2, 39)
VERSION = (Path(__file__).parents[1] / ".python-version").read_text().strip()
PACKAGES = [f"python={VERSION}", "pip", "libstdcxx"]
# TensorFlow's libraries have a search path of their own, and would pick the host's copies of
# these unless the interpreter has loaded them first.
PRELOADED = ["libstdc++.so.6", "libgcc_s.so.1", "librt.so.1", "libresolv.so.2"]


def host_is_too_old() -> bool:
    name, version = platform.libc_ver()
    return name == "glibc" and tuple(map(int, version.split("."))) < GLIBC


async def create(prefix: Path, packages: list) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


def use_private_glibc(prefix: Path) -> None:
    libc = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
    edits = [["--add-needed", library] for library in PRELOADED]
    edits.append(["--set-interpreter", f"{libc}/ld-linux-x86-64.so.2"])
    edits.append(["--force-rpath", "--set-rpath", f"{libc}:{prefix}/lib"])
    python = prefix / f"bin/python{VERSION}"
    content = python.read_bytes()  # The installed file may be a link into a shared cache.
    python.unlink()
    python.write_bytes(content)
    python.chmod(0o755)
    for edit in edits:
        subprocess.run([prefix / "bin/patchelf", *edit, python], check=True)


if __name__ == "__main__":
    target, patched = Path(sys.argv[1]).resolve(), host_is_too_old()
    asyncio.run(create(target, PACKAGES + ["sysroot_linux-64=2.39", "patchelf"] * patched))
    if patched:
        use_private_glibc(target)
