"""The file of a saved layer: safetensors, with its structure as JSON in one tensor. See docs/saving.md."""

import hashlib
import json
import os
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from scipy.sparse import csr_array

from dslc.errors import InputError
from dslc.files import replacing
from dslc.program import Program, schema
from dslc.program.schema import Record, Saved
from dslc.program.validation import validate

STRUCTURE = "structure"

_TAGS = {layout.kind: tag for tag, layout in schema.LAYOUTS.items()}


def write(saved: Saved, path: str | os.PathLike[str]) -> None:
    tensors = _pack(saved)
    header = {"format": "dslc", "version": str(schema.VERSION), "sha256": _digest(tensors)}
    try:
        with replacing(path) as scratch:
            save_file(tensors, scratch, header)
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot write {path}: {error}") from error


def read(path: str | os.PathLike[str]) -> Saved:
    try:
        with safe_open(path, "np") as file:
            header = file.metadata() or {}
            if header.get("format") != "dslc":
                raise InputError(f"{path} is a safetensors file, but not a layer that dslc saved")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, TypeError) as error:
        raise InputError(f"cannot read the saved layer {path}: {error}") from error
    version = header.get("version")
    if version not in [str(known) for known in range(1, schema.VERSION + 1)]:
        raise InputError(
            f"{path} has format version {version}, but this dslc reads up to {schema.VERSION}: upgrade it"
        )
    if header.get("sha256") != _digest(tensors):
        raise InputError(f"the saved layer {path} is damaged: its checksum does not match")
    try:
        record = _decode(json.loads(tensors[STRUCTURE].tobytes()), tensors)
        schema.migrate(record, int(version))
        saved = _construct(record)
        validate(saved.program)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"the saved layer {path} is damaged: {error}") from error
    return saved


def fingerprint(program: Program) -> str:
    """Text that two programs share only if they are the same."""
    return _digest(_pack(program))[:32]


def _pack(value: Any) -> dict[str, NDArray[Any]]:
    tensors: dict[str, NDArray[Any]] = {}
    tensors[STRUCTURE] = np.frombuffer(json.dumps(_encode(value, tensors)).encode(), dtype=np.uint8)
    return tensors


_name = cache(str)  # NumPy is slow to name a type


def _digest(tensors: dict[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{_name(tensor.dtype)}{tensor.shape}".encode())
        digest.update(tensor.data)
    return digest.hexdigest()


def _encode(value: Any, tensors: dict[str, NDArray[Any]]) -> Any:
    """Tuples become lists, and all else that JSON lacks becomes {tag: content}."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        name = str(len(tensors))
        tensors[name] = np.asarray(value, order="C")
        return {"tensor": name}
    if isinstance(value, csr_array):
        return {"csr": _encode((value.data, value.indices, value.indptr, value.shape), tensors)}
    if isinstance(value, tuple | list):
        return [_encode(item, tensors) for item in value]
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, tensors) for key, item in value.items()}}
    if tag := _TAGS.get(type(value)):
        attributes = schema.LAYOUTS[tag].attributes
        return {tag: {key: _encode(getattr(value, name), tensors) for key, name in attributes.items()}}
    return value


def _decode(value: Any, tensors: dict[str, NDArray[Any]]) -> Any:
    """The inverse of `_encode`, except that objects stay records, which a migration can change."""
    if isinstance(value, list):
        return tuple(_decode(item, tensors) for item in value)
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "tensor":
        return tensors[content]
    if tag == "csr":
        *arrays, shape = _decode(content, tensors)
        matrix = csr_array(tuple(arrays), shape=shape, dtype=float)
        matrix.check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():  # SciPy checks this only if there are entries
            raise ValueError("a sparse matrix's rows are out of order")
        return matrix
    members = {key: _decode(item, tensors) for key, item in content.items()}
    return members if tag == "dict" else Record(tag, **members)


def _construct(value: Any) -> Any:
    """Turn records of the current version into objects. A field that a record lacks takes its default."""
    if isinstance(value, Record):
        layout = schema.LAYOUTS[value.tag]
        return layout.kind(**{layout.attributes[key]: _construct(item) for key, item in value.items()})
    if isinstance(value, dict):
        return {key: _construct(item) for key, item in value.items()}
    return tuple(map(_construct, value)) if isinstance(value, tuple) else value
