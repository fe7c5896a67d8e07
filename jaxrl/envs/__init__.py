"""Environments, their spaces, and rollouts over many copies of them."""
