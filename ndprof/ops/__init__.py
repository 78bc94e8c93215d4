"""Facts about NumPy: what each op does, how arrays lie in memory, and what BLAS can take."""
