"""Returns, losses, exploration and normalising."""
