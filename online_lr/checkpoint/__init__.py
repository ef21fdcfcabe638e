"""A run's whole state, saved.

`contents` says what a checkpoint holds, `format` how that is written, and `migrations` how older
formats become the newest. A `folder` keeps them, `resume` decides whether a run may carry on from
one, and `history` looks back through them.
"""
