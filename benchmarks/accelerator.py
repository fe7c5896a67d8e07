"""Tests, ratios against rejax, a profile and a killed sweep, on an accelerator, gathered in one JSON file.

Each stage has a process and a time limit of its own, and the file is written after each, so a failure loses no other.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

HERE = Path(__file__).parent
TESTS = (
    *("tests/rl/test_tables.py", "tests/nn/test_parameters.py"),
    *("tests/nn/test_kernels.py", "tests/agents/test_fused.py", "tests/sweeps/test_waves.py"),
)
MACHINE = "import json; from jaxrl.benchmarking.hardware import describe_machine as d; print(json.dumps(d()))"
# A real limit, on the allocator or on a CPU's job, keeps the checkpoints small enough to write in time.
LESS_MEMORY = {False: {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.04"}, True: {"SLURM_MEM_PER_NODE": "40"}}


def printed(seconds: float, *words: object, variables: dict[str, str] | None = None) -> Any:
    """The JSON on the last line that a Python command prints."""
    command, environment = [sys.executable, *map(str, words)], os.environ | (variables or {})
    done = subprocess.run(command, capture_output=True, text=True, timeout=seconds, env=environment, check=True)
    return json.loads(done.stdout[done.stdout.rfind("\n{") + 1 :])


def tests(small: bool, seconds: float) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        report, chosen = Path(folder, "report.xml"), TESTS[:2] if small else TESTS
        command = [sys.executable, "-m", "pytest", "-q", f"--junitxml={report}", *chosen]
        subprocess.run(command, capture_output=True, timeout=seconds)
        cases = list(ElementTree.parse(report).iter("testcase"))
    failed = [case.get("name") for case in cases if {"failure", "error"} & {child.tag for child in case}]
    skipped = sum(case.find("skipped") is not None for case in cases)
    return {"passed": len(cases) - len(failed) - skipped, "skipped": skipped, "failed": failed}


def bench(small: bool, seconds: float) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        return printed(
            seconds, "-m", "jaxrl", "bench", "ppo", "--runs", 2 if small else 2048, "--out", folder, "--json"
        )


def ratios(precision: str, small: bool, seconds: float) -> Any:
    size = "--runs 2 --length 0.01 --repeats 1" if small else "--runs 2048 --length 0.125 --repeats 3"
    options = f"ppo-sweep dqn-sweep {size} --precision {precision} --fused --json"
    return printed(seconds, HERE / "compare.py", *options.split())


def profile(small: bool, seconds: float) -> Any:
    return printed(seconds, HERE / "top_kernels.py", "--runs", 2 if small else 2048)


def killed_sweep(small: bool, seconds: float) -> dict[str, Any]:
    """A sweep whose replay buffers are larger than the memory, killed once it has a checkpoint, then resumed."""
    deadline, runs, steps = time.monotonic() + seconds, 24 if small else 2048, 100_000 if small else 20_000
    variables = LESS_MEMORY[small]
    sweep = f"-m jaxrl train dqn CartPole-v1 buffer_size=50000 updates=1 --seeds {runs} --steps {steps} --json".split()
    with tempfile.TemporaryDirectory() as folder:
        saved = [*sweep, "--out", f"{folder}/sweep", "--save-seconds", "0.1"]
        with subprocess.Popen([sys.executable, *saved], env=os.environ | variables, stdout=subprocess.DEVNULL) as first:
            while not (was_saved := any(Path(folder).glob("sweep/checkpoints/*.safetensors"))):
                if first.poll() is not None or time.monotonic() > deadline:
                    break
                time.sleep(0.02)
            first.kill()
        resumed = printed(deadline - time.monotonic(), *saved, variables=variables)
        widths = json.loads(Path(folder, "sweep", "sweep.json").read_text())["tile_width"]
    whole = printed(deadline - time.monotonic(), *sweep, "--no-save", variables=variables)
    return {
        "runs": runs,
        "tile_widths": sorted(set(widths)),
        "killed_with_a_checkpoint": was_saved,
        "steps_not_trained_again": whole["timing"]["steps"] - resumed["timing"]["steps"],
        "finished": sum(run["status"] == "finished" for run in resumed["runs"]),
        "equal_to_an_unbroken_sweep": resumed["runs"] == whole["runs"],
    }


STAGES: dict[str, tuple[Callable[[bool, float], Any], float]] = {
    "ratios_high": (functools.partial(ratios, "high"), 110),
    "profile": (profile, 40),
    "killed_sweep": (killed_sweep, 100),
    "tests": (tests, 80),
    "bench": (bench, 50),
    "ratios_highest": (functools.partial(ratios, "highest"), 100),
    "ratios_default": (functools.partial(ratios, "default"), 100),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=", ".join(STAGES))
    parser.add_argument("--small", action="store_true", help="rehearse at a small size, with more time")
    parser.add_argument("--out", type=Path, default=Path("runs/accelerator.json"))
    options = parser.parse_args()
    if strange := set(options.stages) - STAGES.keys():
        parser.error(f"there is no stage {min(strange)}")
    report = {"machine": printed(60, "-c", MACHINE), "small": options.small}
    if report["machine"]["backend"] == "cpu" and not options.small:
        parser.error("JAX sees no accelerator; --small rehearses on a CPU")

    options.out.parent.mkdir(parents=True, exist_ok=True)
    for name in options.stages or STAGES:
        (stage, seconds), began = STAGES[name], time.monotonic()
        try:
            report[name] = stage(options.small, 5 * seconds if options.small else seconds)
        except (subprocess.SubprocessError, OSError, ValueError) as error:
            report[name] = {"error": str(error), "output": str(getattr(error, "stderr", ""))[-2000:]}
        report[name]["seconds"] = round(time.monotonic() - began, 1)
        options.out.write_text(json.dumps(report, indent=1))
        print(name, json.dumps(report[name])[:300], flush=True)
    sys.exit(any("error" in report[name] or report[name].get("failed") for name in options.stages or STAGES))


if __name__ == "__main__":
    main()
