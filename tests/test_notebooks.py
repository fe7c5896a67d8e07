import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
MAX_BYTES = 450_000

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@pytest.mark.slow
@pytest.mark.notebooks
@pytest.mark.timeout(900)
@each_notebook
def test_it_runs_at_a_reduced_size_and_draws_without_warnings(path, tmp_path, monkeypatch):
    monkeypatch.setenv("JAXRL_QUICK", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel then draws inline
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert sum("image/png" in output.get("data", {}) for output in outputs(notebook)) >= 3
    assert [output.text for output in outputs(notebook) if "Warning" in output.get("text", "")] == []


@each_notebook
def test_it_is_stored_with_its_figures_and_is_small_and_tidy(path):
    assert path.stat().st_size < MAX_BYTES
    shown = outputs(nbformat.read(path, as_version=4))
    assert sum("image/png" in output.get("data", {}) for output in shown) >= 3
    assert [output for output in shown if output.output_type == "error" or output.get("name") == "stderr"] == []
    texts = [output.get("text") or output.get("data", {}).get("text/plain", "") for output in shown]
    assert all(texts), "A progress bar left an empty output; run notebooks/refresh.py."
    assert not re.search(r"(?<![\w.])/\w+/\w", "\n".join(texts))
