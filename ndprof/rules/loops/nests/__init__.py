"""Loops in a small language that is easy to reason about, and what is known around them."""
