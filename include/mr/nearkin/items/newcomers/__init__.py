"""Lists for people with no history, from what is known of them: what people like them chose."""
