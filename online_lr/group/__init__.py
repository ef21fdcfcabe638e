"""Working in a consumer group.

A `worker` runs a `task` for each partition that it holds. Each task checkpoints to its partition of
the `changelog`, and all agree on the model through the `manifest`. `merge` joins their states.
"""
