"""The numba kernels. Each is written once, for one instance or for a SIMD lane group of them."""
