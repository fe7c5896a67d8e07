"""Sweeps on four devices. It prints how many of them each one used."""

import json
import sys
import threading
from pathlib import Path

import pytest

import jaxrl
from jaxrl.engine.tiles import Trainer
from tests.sweeps import common, worker


def main(out):
    lanes, used, train = set(), {}, Trainer.train

    def count_lanes(name, expected, **arguments):
        all_busy = threading.Event()

        def training(trainer, tile, lane):  # the first tiles wait for each other, so that no lane takes them all
            lanes.add(lane)
            if len(lanes) >= expected:
                all_busy.set()
            all_busy.wait(60)
            return train(trainer, tile, lane)

        lanes.clear()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Trainer, "train", training)
            common.sweep(out=Path(out, name), **arguments)
        used[name] = len({device for lane in lanes for device in lane.device_set})

    for name, expected in {"plain": 4, "halving": 4, "population": 2}.items():
        count_lanes(name, expected, **worker.arguments(name))
    count_lanes("shapes", 2, space={"num_envs": [1, 7]})

    spread = worker.arguments("ppo") | {"steps": 256, "seeds": 1, "spread_envs": True, "out": Path(out, "spread")}
    with pytest.raises(jaxrl.InputError, match="6 num_envs cannot be spread evenly on 4"):
        common.sweep(**spread | {"space": {"num_envs": 6}})
    common.interrupted(lambda: common.sweep(**spread), at_chunk=2, iterations=1)

    def note_shards(trainer, tile, lane):
        text = tile.programs[lane].advance.executable.compiled.result().as_text()
        # Each device steps 2 of the 8 CartPoles, and they exchange what they collect.
        used["spread"] = len(lane.device_set) if "f32[2,4]" in text and "all-" in text else 0
        return train(trainer, tile, lane)

    Trainer.train = note_shards
    common.sweep(**spread)
    print(json.dumps(used))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
