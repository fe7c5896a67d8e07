"""Exact dynamic programming on the tables of a finite environment."""
