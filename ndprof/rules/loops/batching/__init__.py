"""Runs a nest once on batches of values instead of once a pass, and writes down that code."""
