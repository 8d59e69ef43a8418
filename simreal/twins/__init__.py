"""Simulated robots that share no stepping or observation code with training."""
