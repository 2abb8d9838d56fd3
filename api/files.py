"""Writing a file so that a failure leaves the old one as it was."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch file beside `path`, which takes its place if the block succeeds.

    It gets the permissions of the file that it replaces, or else those that the umask gives. A writer such
    as safetensors would set its own.
    """
    target = Path(path).resolve()
    scratch = target.with_name(f".{uuid.uuid4().hex}.{target.name}")
    try:
        scratch.touch()
        mode = (target if target.is_file() else scratch).stat().st_mode
        yield scratch
        with suppress(OSError):  # some file systems have no permissions
            scratch.chmod(mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
