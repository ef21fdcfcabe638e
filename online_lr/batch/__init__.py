"""Offline work on the same records and features as the online loop: refit, compare and predict.

Each puts its own learner into the ordinary pipeline.
"""
