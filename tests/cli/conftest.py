import shlex
from typing import NamedTuple

import pytest

from jaxrl.cli.main import main


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `jaxrl ...` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(line))
        return Finished(ended.value.code, *capsys.readouterr())

    return run
