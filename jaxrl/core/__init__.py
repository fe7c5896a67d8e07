"""What every other folder builds on: settings, errors, random keys and pytree helpers."""
