"""Compiled kernels on disk, each in one file that begins with a checksum.

Damaged machine code may crash or give wrong answers. So a file that does not match its checksum counts as
missing, and the kernel is compiled and saved again.
"""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from dslc import program, status
from dslc.files import replacing

KERNEL_FOLDERS = ("simd", "linalg", "cones", "ipm")  # a kernel may call those in these, and in its own
_RUNTIME = Path(__file__).parents[1]
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def name_of(function: Callable[..., Any], kinds: tuple[Any, ...]) -> str:
    """A file's name, which changes with all that could change the machine code."""
    origin = f"{function.__module__}.{function.__qualname__}{kinds}"
    digest = hashlib.sha256(_environment(Path(function.__code__.co_filename).parent) + origin.encode())
    return f"{function.__name__}.{digest.hexdigest()[:24]}.kernel"


def read(name: str) -> bytes | None:
    for folder in _folders():
        with suppress(OSError):
            contents = (folder / name).read_bytes()
            checksum, code = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
            if checksum == _checksum(name, code):
                return code
    return None


def write(name: str, code: bytes) -> None:
    """To the first folder that takes it. If none does, the kernel still serves this process."""
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(folder / name) as scratch:
                scratch.write_bytes(_checksum(name, code) + code)
            return


def _folders() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "dslc")
    else:
        yield _RUNTIME / "simd" / "__pycache__"
    from platformdirs import user_cache_path

    yield user_cache_path("numba", appauthor=False) / "dslc"


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


@cache
def _environment(folder: Path) -> bytes:
    """The sources, the versions of the compiler, its settings and the processor."""
    folders = [folder, *(_RUNTIME / name for name in KERNEL_FOLDERS)]
    paths = sorted({path for each in folders for path in each.rglob("*.py")})
    numba = Path(find_spec("numba").origin)  # type: ignore[arg-type, union-attr]
    paths.append(numba.with_name("_version.py"))
    constants = program.NO_LIMIT, [*program.Curve, *program.Cone, *status.Status]  # all that kernels use
    settings = sorted(
        item for item in os.environ.items() if item[0].startswith("NUMBA_") and item[0] != "NUMBA_CACHE_DIR"
    )
    processor = llvm.get_process_triple(), llvm.get_host_cpu_name()
    with suppress(RuntimeError):  # LLVM cannot list them on every platform
        settings.append(("features", llvm.get_host_cpu_features().flatten()))
    facts = f"{sys.version}{llvm.llvm_version_info}{settings}{processor}{constants}".encode()
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths) + facts).digest()
