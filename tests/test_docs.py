"""The README's and the docs' code, the demo and the notebooks all run, without warnings."""

import re
import runpy

import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers import ROOT

PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in path.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_code_in_the_docs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)))
    assert {"bl", "search"} & runpy.run_path(str(script)).keys()


def test_the_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/demo.py"))
    assert "laplace_sd" in capsys.readouterr().out
    assert len(list(tmp_path.glob("demo_output/*.png"))) == 6


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=() if path.stem[:2] == "1_" else pytest.mark.long)
        for path in sorted(ROOT.glob("examples/*.ipynb"))
    ],
)
def test_notebooks(path, monkeypatch):
    def outputs(notebook):
        return [output for cell in notebook.cells for output in cell.get("outputs", [])]

    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        cell.get("outputs", []).clear()
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": ROOT}}).execute()
    assert any("image/png" in output.get("data", {}) for output in outputs(notebook))
    assert not [
        output["text"] for output in outputs(notebook) if "Warning" in output.get("text", "")
    ]
