"""Answers from a result of item recommendations."""
