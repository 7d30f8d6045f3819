"""Split tests: users are divided between results, and their orders show which earns more."""
