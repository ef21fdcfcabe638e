"""Sources of records: a replayed file, a tailed file and a Kafka topic.

A source knows bytes and positions. It knows nothing of formats or models.
"""
