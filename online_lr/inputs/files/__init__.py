"""The ways in which a file to replay may be stored. `opener` is the way in."""
