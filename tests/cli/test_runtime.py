import os
import socket

import pytest

import jaxrl
from jaxrl.cli import runtime


@pytest.mark.parametrize(
    ("coordinator", "resolved", "expected"),
    [
        ("node0:7777", "127.0.1.1", "[::]:7777"),  # as Debian maps a host's own name
        ("node0:7777", "10.0.0.5", "node0:7777"),
        ("localhost:7777", "127.0.0.1", "localhost:7777"),
        ("127.0.0.1:7777", None, "127.0.0.1:7777"),
        ("[::1]:7777", None, "[::1]:7777"),
    ],
)
def test_the_coordinator_listens_where_the_others_can_reach_it(monkeypatch, coordinator, resolved, expected):
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, port: [(0, 0, 0, "", (resolved, port))])
    assert runtime.listening_address(coordinator) == expected


def test_a_coordinator_needs_a_port():
    with pytest.raises(jaxrl.InputError, match="HOST:PORT"):
        runtime.listening_address("node0")


def test_the_cache_keeps_the_programs_read_last_and_any_other_file(tmp_path, monkeypatch):
    names = [f"jit_{read}-{'a' * 64}-cache" for read in (1, 3, 2)]
    for name, read in zip([*names, "notes.txt"], (1, 3, 2, 0)):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (read, 0))
    monkeypatch.setattr(runtime, "CACHE_BYTES", 25)
    runtime.trim_cache(tmp_path)
    assert set(os.listdir(tmp_path)) == {*names[1:], "notes.txt"}
