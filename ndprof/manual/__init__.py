"""The manual of the rules, which runs each rule on its example to show a real patch."""
