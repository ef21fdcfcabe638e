"""Pages for a browser. Python says what they show, and the scripts in `assets` draw it."""
