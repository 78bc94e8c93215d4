"""The hints for work on an OpenCL device. They need pyopencl only to measure on one."""
