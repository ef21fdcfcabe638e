"""Predictions and rejected records: `rows` lays them out, and each `Sink` writes them."""
