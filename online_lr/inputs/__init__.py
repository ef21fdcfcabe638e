"""From the name of a source to its records.

`sources` opens it, and `feed` reads it ahead of the learner. `files` turns a file to replay into
blocks, with the help of `parquet`, `workbook`, `json_array` and `backwards`.
"""
