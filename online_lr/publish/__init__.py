"""`publish`: a file's records as JSON messages. `command` is the way in."""
