"""Reading what a shop says of its items."""
