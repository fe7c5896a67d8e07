"""The code in the docs and in docstrings runs, and the docs' links lead somewhere."""

import doctest
import importlib
import re
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read(path):
    return path.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(read(page))], ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", module := types.ModuleType("example"))
    for example in EXAMPLE.findall(read(page)):
        exec(compile(example, str(page), "exec"), vars(module))
    assert "jaxrl" in vars(module)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", EXAMPLE.sub("", read(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "source", [path for path in sorted(ROOT.glob("jaxrl/**/*.py")) if ">>> " in read(path)], ids=lambda path: path.name
)
def test_docstring_examples(source):
    outcome = doctest.testmod(importlib.import_module(".".join(source.relative_to(ROOT).with_suffix("").parts)))
    assert outcome.failed == 0 < outcome.attempted
