"""Finds the rows of a profile by their op."""


def rows_of(profile, name):
    data = profile.data
    return [row for row in data.rows if data.calls[row.call].op.name == name and not row.internal]
