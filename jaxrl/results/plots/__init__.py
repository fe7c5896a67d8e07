"""Figures of results, of grids and of robustness. matplotlib loads when the first one is drawn."""
