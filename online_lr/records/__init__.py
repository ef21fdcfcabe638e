"""Bytes to typed columns, with polars. `reader` is the way in.

`survey` decides a file's dialect from its head, and `header` helps it with tables. `parser` then
makes records of each block's `cells`, which are read in its form: `table`, `messages` or `frames`.
Each form has two functions:

- `quick` reads a whole block as if it were clean. It gives the values as floats, the texts, and
  which records are in doubt.
- `careful` reads some records again. It gives their cells as text, and a `Reason` for each that is
  no record.
"""
