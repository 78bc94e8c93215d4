"""Rules that rewrite one expression, a module for each family."""
