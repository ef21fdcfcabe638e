"""Bytes to typed columns, with polars. `reader` is the way in.

`survey` decides a file's dialect from its head. `parser` then reads each block through `table`,
`messages` or `parquet`: all of it quickly, and carefully only the lines that this leaves in doubt.
"""
