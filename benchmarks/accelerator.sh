#!/usr/bin/env bash
# On a GPU or TPU: the tests that depend on the device, the benchmark, and the comparison with rejax.
# Needs jaxrl, pytest, pytest-timeout, pytest-xdist and benchmarks/requirements.txt. The limits add up to under ten minutes.
set -uo pipefail
cd "$(dirname "$0")/.."
status=0
python -c 'import jax, sys; sys.exit(jax.default_backend() == "cpu" and "JAX sees no accelerator.")' || exit
timeout 150 python -m pytest -q tests/engine tests/blocks/test_dense.py tests/agents/test_{on_policy,dqn}.py || status=1
timeout 120 python -m jaxrl bench ppo dqn q-learning CartPole-v1 Acrobot-v1 || status=1
timeout 300 python benchmarks/compare.py --runs 2048 --length 0.25 --repeats 3 \
  ppo-sweep dqn-sweep ppo-one ppo-wide dqn-one q-learning-sweep CartPole-v1 || status=1
exit $status
