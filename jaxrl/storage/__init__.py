"""The stored formats. None holds a pickle, and nothing is imported or run because a file names it."""
