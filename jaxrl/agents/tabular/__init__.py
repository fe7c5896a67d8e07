"""Agents that learn a table."""
