"""Small tools that every layer uses. They know nothing of feeds or models."""
