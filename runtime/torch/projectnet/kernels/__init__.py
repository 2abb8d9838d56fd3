"""The numba kernels of the projection, on the lanes and the factorisation that the HSD solver uses."""
