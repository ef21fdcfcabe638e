"""From records to predictions and checkpoints.

A `model` takes records and gives `rows`, with no input or output. The `loop` feeds it, and a
`session` opens all that the loop needs. `online` is the session of `replay`, `tail` and `kafka`.
"""
