"""The figures that reports show: groups, trees, sections, lines, overhead and diffs."""
