"""Recorded episodes to learn from: our own datasets, Minari's, and deployment logs."""
