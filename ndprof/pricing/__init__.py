"""What each fix would gain on this machine, and one finding for each root cause."""
