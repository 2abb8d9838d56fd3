"""The kernels' numbers and memory in numba. That is slow to load, so this is imported only to compile."""
