"""Replay on an OpenCL device."""
