"""Environments with countable states."""
