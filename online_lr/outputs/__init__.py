"""Where rows go: each `Sink` writes them, to a `file` or through the `producer` to a `topic`."""
