"""Running kernels: one source for a single instance, for a lane group of them, and for CUDA."""
