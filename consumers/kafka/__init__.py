"""A Kafka topic as a source, on kafka-python. `topic` is the way in."""
