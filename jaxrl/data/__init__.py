"""Replay, priorities and minibatches."""
