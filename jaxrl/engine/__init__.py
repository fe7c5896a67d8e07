"""Training and evaluation on arrays, and the placing of runs on cores, devices and hosts."""
