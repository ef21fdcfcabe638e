"""A run's whole state, which `checkpoint` stores without knowing what it means.

`snapshot` says what it holds, `saver` when it is taken, and `resume` whether a run may carry on
from it. `history` looks back through saved ones, and `merging` joins those of a group.
"""
