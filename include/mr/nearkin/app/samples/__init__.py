"""Invented data, for the guides and the demo."""
