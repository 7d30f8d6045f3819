"""A module a stage."""
