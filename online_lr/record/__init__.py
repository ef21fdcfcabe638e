"""`record`: a websocket's messages in a rotating `log`, for `tail`. `command` is the way in."""
