"""Gives every moment a place: one of the user's lines, and the library call that it was making.

`sampler` copies the threads' frames from a thread of its own, `charging` books them in a `ledger`,
and `calls` and `compiled` count the library calls.
"""
