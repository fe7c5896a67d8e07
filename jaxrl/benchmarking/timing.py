"""Measuring this machine's throughput, through the same calls that users make."""

import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import pandas as pd
import rich.progress
from rich.console import Console

from jaxrl.agents.base import Agent
from jaxrl.agents.deep import DeepAgent
from jaxrl.agents.registry import AGENTS
from jaxrl.benchmarking.calibration import calibrated
from jaxrl.benchmarking.hardware import describe_machine, matmul_limit
from jaxrl.benchmarking.kernels import kernel_jobs
from jaxrl.benchmarking.throughput import Throughput
from jaxrl.core.compiling import compiler_options, on_cpu, peak_bytes
from jaxrl.core.errors import InputError, unknown, whole_number
from jaxrl.core.settings import POSITIVE, require
from jaxrl.envs.base import Env
from jaxrl.envs.registry import ENVIRONMENTS, make
from jaxrl.envs.rollouts import rollout_stats
from jaxrl.nn import kernels
from jaxrl.sweeps import execution
from jaxrl.sweeps.api import Request, train

TASKS = ("CartPole-v1", "Pendulum-v1", "FrozenLake-v1")  # each agent is timed on the first that it can learn
# By whether this is a CPU:
COPIES = {True: (16, 4096), False: (256, 16_384, 1_048_576)}
NETWORK_RUNS = {True: (1, 8), False: (1, 2048)}
TABLE_RUNS = {True: (1, 4096), False: (1, 65_536)}

Row = dict[str, Any]


def bench(
    agents: Sequence[str] | None = None,
    envs: Sequence[str] | None = None,
    *,
    copies: Sequence[int] | None = None,
    runs: Sequence[int] | None = None,
    seconds: float = 0.4,
    progress: bool = True,
) -> Throughput:
    """Steps per second of environments against their `copies`, and of agents against their `runs`.

    With neither `agents` nor `envs`, all the built-in ones are timed. Agents have their default settings.
    Each figure comes from one call that lasts about `seconds`, after the calls that compile.

    On a card that the fused kernels support, agents with networks are also timed with `fused=True`, and the kernels
    are checked against the plain path.
    """
    require(POSITIVE.holds(seconds), f"seconds must be above 0, not {seconds}.")
    if agents is None and envs is None:
        agents, envs = list(AGENTS), list(ENVIRONMENTS)
    require(copies is None or bool(envs), "copies has no effect without envs to time.")
    require(runs is None or bool(agents), "runs has no effect without agents to time.")
    jobs = [*_env_jobs(envs or (), copies, seconds), *_agent_jobs(agents or (), runs, seconds)]
    require(len(jobs) > 0, "There is nothing to time.")
    has_networks = any(issubclass(AGENTS[name], DeepAgent) for name in agents or ())
    checks = list(kernel_jobs(seconds)) if has_networks and not kernels.unsupported_reason() else []
    jobs = [*checks, *jobs]

    limit, console = matmul_limit(), Console(stderr=True)
    is_shown = progress and console.is_terminal and not console.is_jupyter
    # Drawn only between jobs, so that the bar takes no time from them.
    shown = (
        rich.progress.track(jobs, "Timing", auto_refresh=False, console=console, transient=True) if is_shown else jobs
    )
    rows = [job() for job in shown]
    table, checked = pd.DataFrame(rows[len(checks) :]), pd.DataFrame(rows[: len(checks)]) if checks else None
    table["matmul_share"] = table.pop("flops_per_step") * table.steps_per_second / limit
    return Throughput(table, describe_machine() | {"matmul_flops": limit}, checked)


def _env_jobs(names: Sequence[str], copies: Sequence[int] | None, seconds: float) -> Iterator[Callable[[], Row]]:
    for name in names:
        for count in copies or COPIES[on_cpu()]:
            yield functools.partial(_time_env, name, make(name), whole_number("copies", count, 1, 2**24), seconds)


def _agent_jobs(names: Sequence[str], runs: Sequence[int] | None, seconds: float) -> Iterator[Callable[[], Row]]:
    for name in names:
        if name not in AGENTS:
            raise unknown("agent", name, AGENTS)
        agent = AGENTS[name]()
        if agent.warmup_iterations:  # so that every timed step learns, however few there are
            agent = agent.replace(learning_starts=0)
        variants = {name: agent}
        if isinstance(agent, DeepAgent) and any(_can_learn(agent.replace(fused=True), task) for task in TASKS):
            variants[f"{name} fused"] = agent.replace(fused=True)
        for label, variant in variants.items():
            for count in runs or (NETWORK_RUNS if isinstance(agent, DeepAgent) else TABLE_RUNS)[on_cpu()]:
                yield functools.partial(_time_agent, label, variant, whole_number("runs", count), seconds)


def _time_env(name: str, env: Env, copies: int, seconds: float) -> Row:
    key, began = jax.random.key(0), time.perf_counter()
    traced = jax.jit(lambda env, key, steps: rollout_stats(env, None, key, num_envs=copies, num_steps=steps))
    program = traced.lower(env, key, 1).compile(compiler_options())
    compiling = time.perf_counter() - began
    steps, elapsed, _ = calibrated(lambda steps: jax.block_until_ready(program(env, key, steps)), seconds)
    return _row("env", name, name, copies, 1, copies * steps / elapsed, compiling, peak_bytes(program), math.nan)


def _time_agent(name: str, agent: Agent, runs: int, seconds: float) -> Row:
    env, each = next(task for task in TASKS if _can_learn(agent, task)), agent.steps_per_iteration

    def run(iterations: int) -> None:
        train(agent, env, steps=iterations * each, seeds=runs, progress=False)

    iterations, elapsed, compiling = calibrated(run, seconds)
    plan = Request(agent, env, None, steps=iterations * each, seeds=runs).plan
    plan, machine, (cohort, *_) = execution.prepare(plan, None, has_folder=False)
    programs = cohort.programs(machine.lanes[0], None, plan.options)
    tiles_at_once = machine.lanes[: math.ceil(runs / cohort.width)].count(machine.lanes[0])
    flops = cohort.workload.matmul_flops / each or math.nan
    pace = runs * iterations * each / elapsed
    return _row("agent", name, env, agent.num_envs, runs, pace, compiling, programs.peak_bytes * tiles_at_once, flops)


def _row(*values: Any) -> Row:
    names = ("kind", "name", "env", "copies", "runs", "steps_per_second", "compile_seconds", "peak_bytes")
    return dict(zip((*names, "flops_per_step"), values, strict=True))


def _can_learn(agent: Agent, env: str) -> bool:
    try:
        agent.check(make(env))
        jax.eval_shape(lambda: agent.init(make(env), jax.random.key(0)))  # a network may refuse to be built
    except InputError:
        return False
    return True
