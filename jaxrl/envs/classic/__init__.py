"""Classic control, and Catch."""
