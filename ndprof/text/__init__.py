"""How figures, operands and source are put into words, and made safe for a terminal."""
