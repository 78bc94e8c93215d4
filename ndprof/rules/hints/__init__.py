"""The rules that read the op graph. They say in words what no pattern in the source can see."""
