"""Rules that turn Python loops into operations on whole arrays."""
