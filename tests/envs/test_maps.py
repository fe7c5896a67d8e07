import os
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrl
from jaxrl.envs.tabular.maps import MAX_CELLS, SYMBOLS, parse_map

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
blanks = st.text(" \t\xa0", max_size=3)


@st.composite
def grids(draw):
    height, width = draw(st.integers(1, 5)), draw(st.integers(1, 5))
    cells = draw(st.lists(st.sampled_from(SYMBOLS), min_size=height * width, max_size=height * width))
    cells[draw(st.integers(0, len(cells) - 1))] = "S"
    return ["".join(cells[row * width : (row + 1) * width]) for row in range(height)]


@st.composite
def as_saved(draw, rows):
    """The same map and settings, as some person and editor might leave them."""
    gap, end = draw(st.sampled_from(["", " ", "  ", "\t"])), draw(st.sampled_from(["\n", "\r\n", "\r"]))
    symbols = draw(st.sampled_from([{}, str.maketrans(".X", "FH")]))
    lines = [gap.join(row.translate(symbols)) for row in rows]
    for name, value in (("slip", "0.25"), ("max_steps", draw(st.sampled_from(["1e3", "1_000"]))), ("actions", "LDRU")):
        lines.insert(draw(st.sampled_from([0, len(lines)])), f"{name}{draw(blanks)}={draw(blanks)}{value}")
    for _ in range(draw(st.integers(0, 3))):
        lines.insert(draw(st.integers(0, len(lines))), "")
    cased = [draw(st.sampled_from([str, str.lower, str.upper]))(line) for line in lines]
    text = end.join(draw(blanks) + line + draw(blanks) for line in cased) + draw(st.sampled_from(["", end]))
    return text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig"])))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("mes cartes") / "vallée gelée.txt"


@seeded
@given(grids())
def test_a_map_prints_as_it_was_read(rows):
    grid = parse_map("\n".join(rows))
    assert str(grid).split("\n") == rows
    assert grid.starts.tolist() == [state for state, symbol in enumerate("".join(rows)) if symbol == "S"]
    assert grid.has_cliffs == ("C" in "".join(rows))


@seeded
@given(grids(), st.data())
def test_a_file_reads_the_same_however_it_was_saved(path, rows, data):
    path.write_bytes(data.draw(as_saved(rows)))
    assert jaxrl.make(path) == jaxrl.GridWorld(rows, slip=0.25, max_steps=1000, actions="LDRU")


@seeded
@given(grids(), st.integers(0, 3), st.integers(1, 5))
def test_a_ragged_row_is_named_by_its_line(rows, blank_lines, position):
    position = min(position, len(rows))
    lines = [""] * blank_lines + rows[:position] + [rows[0] + "."] + rows[position:]
    with pytest.raises(jaxrl.InputError, match=f"Line {blank_lines + position + 1} of the map has {len(rows[0]) + 1}"):
        parse_map("\n".join(lines))


@seeded
@given(st.lists(st.sampled_from([*"SG.#= \n\n,(ßſ\0", "slip", "map", "actions", "1", "nan"]) | st.text(max_size=2)))
def test_any_text_is_read_or_refused_in_one_line(path, pieces):
    path.write_text("".join(pieces), encoding="utf-8")
    try:
        assert "S" in str(jaxrl.make(path).map)
    except jaxrl.InputError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no start cell 'S' in .*gelée.txt"),
        (b"..\n.G", "no start cell"),
        (b"slip = 0\n\nS..\n.G", "Line 4 of .*gelée.txt has 2 cells, but the first row has 3"),
        (b"S.\n.q", "Line 2 .* holds 'q'"),
        (b"S,.\n.,G", "Line 1 .* holds ','"),
        ("S…G".encode(), "Line 1 .* holds '…'"),
        ("ß.G".encode(), "Line 1 .* holds 'ß'"),
        (b"# my map\nSG", "Line 1 .* # is a wall, and starts no comment"),
        (b"#####\n#S G#\n#####", "Line 2 .* spaces between only some of its cells"),
        (b"SG\nslp = 0.1", "Line 2 .* Unknown setting 'slp'; did you mean 'slip'"),
        (b"map = G\nSG", "Line 1 .* Unknown setting 'map'"),
        (b"slip = 0.1\nSLIP = 0.2\nSG", "Line 2 .* slip is set a second time"),
        (b"slip = 0,1\nSG", "Line 1 .* slip must be a number, not '0,1'"),
        (b"slip =\nSG", "Line 1 .* slip must be a number"),
        (b"\nslip = 2\nSG", "Line 2 .* at most 1"),
        (b"SG\r\ractions = uudl", "Line 3 .* must order U, R, D and L"),
        pytest.param(b"SG\nslip = " + b"(" * 5000 + b")" * 5000, "Line 2 .* at most 8 deep", id="nested"),
        pytest.param(b"SG\nslip = " + b"1" * 200_001, "Line 2 .* the limit is 200,000", id="long"),
        ("SG".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(path, content, message):
    path.write_bytes(content)
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.make(path)


def test_arguments_override_the_file(path):
    path.write_text("slip = 0.5\nmax_steps = none\nstep_reward = -1\nSG")
    assert jaxrl.GridWorld.from_file(path, slip=0.1) == jaxrl.GridWorld("SG", slip=0.1, step_reward=-1)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(jaxrl.InputError, match="Cannot read .*absent.txt"):
        jaxrl.make(tmp_path / "absent.txt")


def test_the_largest_map_loads_and_one_more_cell_is_refused():
    text = "S" + ("." * 2000 + "\n")[1:] + ("." * 2000 + "\n") * 1999
    assert np.size(parse_map(text).cells) == MAX_CELLS
    with pytest.raises(jaxrl.InputError, match="4,000,001 cells in the map, and the limit is 4,000,000"):
        parse_map(text + ".")


def bytes_taken_to_refuse(path, message):
    tracemalloc.start()
    try:
        with pytest.raises(jaxrl.InputError, match=message):
            jaxrl.GridWorld.from_file(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_huge_file_is_refused_unread(path):
    with path.open("wb") as file:
        file.truncate(20 * MAX_CELLS)
    assert bytes_taken_to_refuse(path, "the limit is 16,000,000") < MAX_CELLS


def test_millions_of_short_rows_are_refused_in_little_memory(path):
    path.write_bytes(b"slip = 0\n" + b"S.\n" * (MAX_CELLS // 2 + 1))
    assert bytes_taken_to_refuse(path, "the limit is 4,000,000") < 5 * path.stat().st_size


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe_is_refused_rather_than_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe.txt")
    with pytest.raises(jaxrl.InputError, match="not an ordinary file"):
        jaxrl.make(tmp_path / "pipe.txt")
