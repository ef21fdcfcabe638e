"""The arithmetic: numba kernels over plain arrays, with no input or output.

A `bank` owns the arrays of all keys' models. Its `loop` takes each record through the `guard`, the
`scores`, and one learner: `sgd`, `rls` or `lms`. `base` says what a learner must offer.
"""
