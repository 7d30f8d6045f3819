"""The HTTP server around a ``Recommender``."""
