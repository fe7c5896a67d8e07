"""Networks, their layers and distributions, and the optimiser."""
