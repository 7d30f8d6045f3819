"""The learned second stage: fitting the signals, learning from held-out rows, and answering queries."""
