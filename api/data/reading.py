"""Telling a data file by its name, and opening a file with a plain message if that fails."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path

from dslc import limits
from dslc.mistakes import SourceError, did_you_mean

TABLES = (".csv", ".tsv", ".txt")
SUFFIXES = (*TABLES, ".xlsx", ".xlsm", ".parquet", ".json", ".npy", ".npz")
SHEET = re.compile(r"(?P<file>.+\.xls[xm]):(?P<sheet>[^:/\\]+)", re.IGNORECASE)
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the first that fits


def is_path(value: object) -> bool:
    return isinstance(value, os.PathLike) or (
        isinstance(value, str) and (value.lower().endswith(SUFFIXES) or bool(SHEET.fullmatch(value)))
    )


@contextmanager
def opening(path: Path, limit: int = limits.DATA_BYTES) -> Iterator[None]:
    """Refuse a file above `limit` bytes, and turn the block's failure to read it into a plain message."""
    try:
        check_bytes(path, path.stat().st_size, limit)
        yield
    except FileNotFoundError:
        neighbours = os.listdir(path.parent) if path.parent.is_dir() else []
        raise SourceError(f"there is no file {path}", did_you_mean(path.name, neighbours)) from None
    except UnicodeDecodeError:
        raise SourceError(f"{path} is not UTF-8 text", "save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise SourceError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def check_bytes(path: Path, size: int, limit: int = limits.DATA_BYTES) -> None:
    if size > limit:
        raise SourceError(f"{path} holds more than the limit of {limit // 2**20:,} MiB")


def read_text(path: Path, limit: int = limits.DATA_BYTES) -> str:
    with opening(path, limit):
        return path.read_text(encoding="utf-8-sig")


def read_data_text(path: Path) -> str:
    from charset_normalizer import from_bytes

    with opening(path):
        raw = path.read_bytes()
    # The library's own ranking would take a short UTF-8 file with a "½" for Windows-1252.
    fitting = from_bytes(raw, cp_isolation=ENCODINGS, threshold=inf, preemptive_behaviour=False)
    text = str(min(fitting, key=lambda match: ENCODINGS.index(match.encoding), default="\0"))
    if "\0" in text[:2]:
        raise SourceError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text", "save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
