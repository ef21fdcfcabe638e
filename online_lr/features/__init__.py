"""From columns to examples: keys, the clock, joins, derived columns and horizons.

`stage` strings them together. Each keeps its state as plain arrays with a key axis.
"""
