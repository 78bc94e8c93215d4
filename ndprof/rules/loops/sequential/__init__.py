"""Rules for loops whose passes must run one after another."""
