"""Runs recorded ops again on synthetic operands, as they were and with each candidate fix."""
