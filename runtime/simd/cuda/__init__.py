"""The kernels on a GPU, with a thread for each instance. It needs numba-cuda, and loads on first use."""

from importlib.util import find_spec

from dslc.errors import Error

if find_spec("numba_cuda") is None:
    raise Error('backend="cuda" needs numba-cuda: install dslc with its extra `cuda12` or `cuda13`')
