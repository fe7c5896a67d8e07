#!/usr/bin/env bash
# All that ten minutes on a GPU or TPU should tell, in one JSON file. With --small, a rehearsal that a CPU can run.
# Needs jaxrl, pytest, pytest-timeout, pytest-xdist and benchmarks/requirements.txt.
cd "$(dirname "$0")/.." && exec python benchmarks/accelerator.py "$@"
