"""The user's syntax trees with the recorded rows on them, and edits that keep their style."""
