"""HTTP: the API of a run, and the pages. Nothing here can change a model."""
