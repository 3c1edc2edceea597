"""Positional bias, from the winner of one choice that is shown in both orders.

`first_order` and `second_order` hold the winner by the options' own numbers, 1 or 2, and 0 for a tie.
"""

import polars as pl

_first, _second = pl.col("first_order"), pl.col("second_order")

IS_CONSISTENT = _first == _second
WON_BY_FIRST_SHOWN = (_first == 1).cast(pl.Float64) + (_second == 2).cast(pl.Float64)
VERDICTS = (_first != 0).cast(pl.Float64) + (_second != 0).cast(pl.Float64)
