"""The kinds of evidence that the ranker of items weighs, a module each, and what they share."""
