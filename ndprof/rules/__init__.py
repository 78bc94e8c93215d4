"""The named rules: what each looks for, and the code that it writes instead."""
