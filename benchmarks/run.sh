#!/usr/bin/env bash
# Installs the peers from PyPI into an environment of their own, and runs every comparison. About an hour on two cores.
set -euo pipefail
cd "$(dirname "$0")/.."
python -m venv .venv-peers
.venv-peers/bin/pip install --quiet . -r benchmarks/requirements.txt stable-baselines3
for script in compare startup learning growth features; do
  .venv-peers/bin/python "benchmarks/$script.py"
done
