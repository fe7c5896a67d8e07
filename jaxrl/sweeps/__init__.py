"""Training many runs: search spaces, resuming, halving and populations."""
