"""Bytes to typed columns, with polars.

`sniffer` decides a file's dialect from its head, and `cells` then reads each block by it. Both go
by `FORMATS`, in which a format is a module with:

- `sniff(head, settings, before)`: the dialect, each column's cells as text, and the line of each
  of those records. None if the head is in another format.
- `parse_fast`: reads a whole block as if it were clean. It gives the values as floats, the texts,
  and which records are in doubt.
- `parse_lenient`: reads those again. It gives their cells as text, and a `Reason` for each that is
  no record.
- `SELF_DESCRIBING`: whether each message names its own fields, so that several kinds may be mixed.
"""

from types import ModuleType

from online_lr.inputs.formats import frames, json_lines, table

FORMATS: dict[str, ModuleType] = {"parquet": frames, "json": json_lines, "table": table}
"""In the order in which they are tried."""
