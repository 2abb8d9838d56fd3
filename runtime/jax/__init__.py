"""The layer on JAX arrays."""

from importlib.util import find_spec

from dslc.errors import InputError

if find_spec("jax") is None:
    raise InputError("framework='jax' needs JAX, which is not installed: run `pip install 'dslc[jax]'`")
