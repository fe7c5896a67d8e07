import os

# Set before anything loads matplotlib or Gymnasium's drawing, so that tests need no display.
os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
