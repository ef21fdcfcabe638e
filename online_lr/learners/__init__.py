"""The arithmetic: numba kernels over plain arrays, with no input or output.

`state` describes the arrays and needs no numba. `bank` owns them and calls `loop`, which takes
each record through `guard`, one of `sgd`, `lms` and `rls`, and `scores`.
"""
