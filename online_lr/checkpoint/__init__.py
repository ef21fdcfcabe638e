"""The checkpoint's file format, and the places where checkpoints are kept.

Nothing here knows what the state means.
"""
