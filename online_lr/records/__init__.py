"""Bytes to typed columns, with polars. `reader` is the way in.

`survey` decides a file's dialect from its head. `table` and `messages` then read each block twice
over: all of it quickly, and carefully only the lines that the quick read leaves in doubt.
"""
