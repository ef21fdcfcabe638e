"""`refit`: least squares on all the records. `command` is the way in for a source."""
