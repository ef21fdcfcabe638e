"""From the name of a source to its records.

`sources` opens it, and `prefetch` reads it ahead of the loop. `reader` decides how each file is
written, and has a `parser` make a `batch` of each block. `formats` knows the kinds of text, and
`files` the ways in which a file to replay may be stored.
"""
