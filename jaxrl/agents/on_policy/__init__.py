"""Agents that learn from one fresh rollout, then drop it."""
