"""Compiled kernels on disk, each in one file that begins with a checksum.

numba's own files have none, and damaged machine code may crash or give wrong answers. A file that does not
match its checksum counts as missing, so the kernel is compiled and saved again.
"""

import hashlib
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, _cache_log
from numba.core.serialize import dumps

from dslc.files import replacing

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(FunctionCache):
    """For a function with one signature, whose name changes with its source."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFile(Path(self.cache_path, f"{self._impl.filename_base}.nbc"))


class _CheckedFile:
    """Stands in for numba's index and data files. A key names the signature and the processor."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def load(self, key: Any) -> Any:
        try:
            contents = self._path.read_bytes()
        except OSError:
            return None
        checksum, pickled = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
        if checksum != self._checksum(key, pickled):
            return None
        _cache_log("[cache] data loaded from %r", str(self._path))
        return pickle.loads(pickled)

    def save(self, key: Any, kernel: Any) -> None:
        pickled = dumps(kernel)
        with suppress(OSError):  # on a full disk, the kernel still serves this process
            with replacing(self._path) as scratch:
                scratch.write_bytes(self._checksum(key, pickled) + pickled)
            _cache_log("[cache] data saved to %r", str(self._path))

    def _checksum(self, key: Any, pickled: bytes) -> bytes:
        return hashlib.sha256(f"{self._path.name}{key}".encode() + pickled).digest()
