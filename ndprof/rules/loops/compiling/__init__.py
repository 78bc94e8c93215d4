"""Moves code into functions that Numba compiles, with its array statements written as loops."""
