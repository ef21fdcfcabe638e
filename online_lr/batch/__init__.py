"""Offline work on the same records and features as the online loop: refit, compare and predict.

Each runs the ordinary `Model`, with an estimator of its own.
"""
