"""What a profile says about OpenCL devices. It needs pyopencl only to measure on one."""
