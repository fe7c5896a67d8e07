"""The `jaxrl` command: argument parsing and printing only."""
