"""Environments that alter another one."""
