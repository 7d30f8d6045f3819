"""The signals that follow a history from step to step, or from one kind of event to another."""
