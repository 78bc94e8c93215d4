"""The figures of the work on OpenCL devices."""
