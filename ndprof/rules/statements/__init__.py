"""Rules that move, share, reuse or drop work across statements."""
