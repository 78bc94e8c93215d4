"""The tables of a profile, indexed, and its ops as a graph from maker to reader."""
