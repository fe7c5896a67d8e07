import re

import pytest

from jaxrl.sweeps import progress
from tests.sweeps.common import sweep


def test_counts_have_three_digits():
    assert list(map(progress.count, [12, 999, 999.6, 1_250_000, 3e9])) == ["12", "999", "1k", "1.25M", "3G"]


def test_compiling_is_timed_apart_and_found_steps_are_not_speed(monkeypatch):
    monkeypatch.setattr(progress.time, "monotonic", iter([0, 3, 5, 5, 5]).__next__)
    bar = progress.Progress(10_000, show=False)
    for change in ({"tiles": 1}, {"trained": 100}, {"skipped": 5_000}, {"tiles": -1}):
        bar.update(**change)
    monkeypatch.undo()
    assert (bar.compiling_seconds, bar.training_seconds, bar.steps_per_second) == (3, 2, 50)


@pytest.mark.parametrize(("is_terminal", "show"), [(True, True), (True, False), (False, True)])
def test_it_draws_only_on_a_terminal_and_only_on_standard_error(capsys, monkeypatch, is_terminal, show):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(is_terminal)))
    monkeypatch.setenv("TERM", "xterm")
    sweep(progress=show)
    printed, drawn = capsys.readouterr()
    assert printed == ""
    assert re.search("Compiling.*100%.*steps/s", drawn, re.DOTALL) if is_terminal and show else drawn == ""


def test_in_a_notebook_it_redraws_one_output_and_then_clears_it(monkeypatch):
    shell = pytest.importorskip("IPython.core.interactiveshell").InteractiveShell
    shown = []
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setattr(progress, "REFRESH_SECONDS", 1e-9)
    monkeypatch.setattr(shell.instance().display_pub, "publish", lambda **message: shown.append(message))
    try:
        sweep(progress=True)
    finally:
        shell.clear_instance()
    assert len({message["transient"]["display_id"] for message in shown}) == 1
    assert shown[0]["data"]["text/plain"].startswith("Compiling 0%")
    assert re.search("<progress.*100% .* steps/s", shown[-2]["data"]["text/html"])
    assert shown[-1]["data"] == {"text/plain": ""}
