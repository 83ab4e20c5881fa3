"""The numba kernels. Only the process that compiles them imports this package; see `build`."""
