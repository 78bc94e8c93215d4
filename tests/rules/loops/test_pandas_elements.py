"""A loop over a table's elements gives the same when it indexes the columns' arrays."""

import pandas as pd
import pytest

from ndprof.manual.examples import function_of, patches, source_of
from ndprof.manual.inputs import Inputs
from ndprof.rules.registry import rule_named
from ndprof.rules.rule import example
from ndprof.source.edits import edited

PLAIN = {"price": [1.5, 2.5, 4.0], "count": [3, 1, 2], "worth": [0.0, 0.0, 0.0]}
TABLES = {
    "plain": lambda: pd.DataFrame(PLAIN),
    "shuffled labels": lambda: pd.DataFrame(PLAIN, index=[2, 0, 1]),
    "other labels": lambda: pd.DataFrame(PLAIN, index=[5, 6, 7]),
    "missing values": lambda: pd.DataFrame(PLAIN | {"count": pd.array([3, None, 2], "Int64")}),
    "dates": lambda: pd.DataFrame(PLAIN | {"count": pd.date_range("2020", periods=3)}),
    "no columns": pd.DataFrame,
}
LOOPS = [
    'for i in range(len(table)):\n    out.append((table["price"].iloc[i], table["count"].iat[i]))',
    'for i in range(1, len(table)):\n    out.append((table.at[i, "count"], table["price"][i - 1]))',
    'for i in range(len(table)):\n    out.append(table.iloc[i]["count"])',
    'for label, row in table.iterrows():\n    out.append((label, row["price"], row["count"]))',
    'for i in range(len(table)):\n    table.loc[i, "worth"] = 2 * table.loc[i, "price"] + i',
]


def outcome(function, table):
    try:
        return repr(function(table)), table.to_string(), list(table.dtypes)
    except KeyError as error:
        return repr(error)


@pytest.mark.parametrize("loop", LOOPS)
def test_every_kind_of_table_gives_the_same(loop):
    long_table = (
        f"__import__('pandas').DataFrame({ {key: 300 * each for key, each in PLAIN.items()} })"
    )
    case = example(f"out = []\n{loop}\nreturn out", table=long_table)
    [candidate] = patches(rule_named("pandas-elements"), case, Inputs())
    old, new = (
        function_of(source_of(case)),
        function_of(edited(candidate.module.file, candidate.edits)),
    )
    for title, make in TABLES.items():
        assert outcome(new, make()) == outcome(old, make()), title


def test_a_table_that_the_loop_changes_otherwise_is_left_alone():
    loop = """
        for i in range(len(table)):
            table["price"].iloc[i]
            table.sort_values("price", inplace=True)
    """
    case = example(loop, table="__import__('pandas').DataFrame({'price': array(200)})")
    assert not patches(rule_named("pandas-elements"), case, Inputs())
