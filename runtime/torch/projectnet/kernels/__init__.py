"""The numba kernels of the projection, on the lanes and the factorisation of `dslc.runtime.kernels`."""
