"""Users' and items' lists: looked up, explained and compared."""
