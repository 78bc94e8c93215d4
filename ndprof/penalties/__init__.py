"""Which calls have which cause. Nothing here reads a time, so that no budget can flake."""
