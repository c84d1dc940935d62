"""The code in the manual, the docstrings and the notebooks runs."""

import doctest
import importlib
import inspect
import re
import shlex
import subprocess
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
from helpers import lacks_a_build
from typer.testing import CliRunner

import slaen_sf as sl
from slaen_sf.cli import app

import strawberryfields as sf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
RELEASE = "83c4358"
RELEASED_PAGES = [
    "api",
    "backends",
    "bench",
    "circuits",
    "files",
    "models",
    "physics",
    "reading",
    "robust",
    "terms",
    "training",
]
RELEASED_NOTEBOOKS = [
    "1_first_classifier",
    "2_pca",
    "3_robust_phase",
    "4_spsa_against_gradients",
    "5_backends_and_bench",
    "6_your_own_circuit",
    "7_real_bench",
]
WITH_EXAMPLES = sorted(path for path in ROOT.glob("slaen_sf/**/*.py") if ">>>" in path.read_text("utf-8"))
MODULES = [sl, *(value for name in sl.__all__ if inspect.ismodule(value := getattr(sl, name)))]
PUBLIC = [(module, name, getattr(module, name)) for module in MODULES for name in module.__all__]


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


@each(PAGES)
def test_a_pages_code_runs_in_order(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(path.read_text("utf-8"))


@pytest.mark.notebooks
@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in RELEASED_PAGES)])
def test_the_released_manual_still_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(as_released(page))


def as_released(path):
    return subprocess.check_output(["git", "show", f"{RELEASE}:{path}"], cwd=ROOT, encoding="utf-8")


def run_page(text):
    """Without TensorFlow or h5py, it runs all but the blocks that need them or their results."""
    namespace, lacking = {"__name__": "page"}, None
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        try:
            if language == "python":
                exec(code, namespace)
            for arguments in re.findall(r"^slaen (.*)", code, re.MULTILINE):
                result = CliRunner().invoke(app, shlex.split(arguments), catch_exceptions=False)
                assert result.exit_code == 0, result.output
        except Exception as error:
            if not (lacks_a_build(error) or (lacking and isinstance(error, NameError))):
                raise
            lacking = lacking or error
    if lacking:
        raise lacking


@each(PAGES)
def test_a_pages_links_lead_somewhere(path):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", path.read_text("utf-8"))
    assert [target for target in targets if not (path.parent / target).exists()] == []


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    names = [name for module, name, _ in PUBLIC if module is not sl.limits]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", page)] == []


def test_every_public_signature_can_be_inspected():
    """Jupyter's help evaluates annotations, so a type that is imported only for mypy has to be quoted."""
    values = [value for _, _, value in PUBLIC if callable(value)]
    members = [inspect.getmembers(value, inspect.isfunction) for value in values if inspect.isclass(value)]
    methods = [method for each in members for name, method in each if not name.startswith("_")]
    functions = [value for value in values if inspect.isfunction(value)]
    assert sl.Circuit.fit in methods
    assert all(isinstance(inspect.signature(each), inspect.Signature) for each in functions + methods)


def test_every_public_name_has_an_example():
    """A constant has no docstring, so its module's has the example."""
    documented = {
        f"{module.__name__}.{name}": value if callable(value) else module
        for module, name, value in PUBLIC
        if not inspect.ismodule(value)
    }
    assert [name for name, value in documented.items() if ">>>" not in (value.__doc__ or "")] == []


@each(WITH_EXAMPLES)
def test_docstring_examples(path, tmp_path, monkeypatch):
    """Those of public names see only the three imports that the reference takes as given."""
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    public = tuple(f"{value.__module__}.{name}." for _, name, value in PUBLIC if callable(value))
    runner = doctest.DebugRunner()
    for test in doctest.DocTestFinder().find(module):
        private = {} if f"{test.name}.".startswith(public) else test.globs
        test.globs = private | {"__name__": "example", "np": np, "sf": sf, "sl": sl}
        try:
            runner.run(test)
        except doctest.DocTestFailure as failure:
            pytest.fail(f"{test.name}: {failure.example.source} gave {failure.got}")
        except doctest.UnexpectedException as failure:
            raise failure.exc_info[1] from None
    assert runner.tries


def complaints(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]


@each(NOTEBOOKS)
def test_a_notebook_is_committed_with_clean_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert complaints(notebook) == []


@pytest.mark.notebooks
@each(NOTEBOOKS)
def test_a_notebook_runs(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    run_notebook(nbformat.read(path, as_version=4), tmp_path)


@pytest.mark.notebooks
@pytest.mark.parametrize("name", RELEASED_NOTEBOOKS)
def test_a_released_notebook_still_runs(name, tmp_path, monkeypatch):
    def code(notebook):
        return [cell.source for cell in notebook.cells if cell.cell_type == "code"]

    released = nbformat.reads(as_released(f"notebooks/{name}.ipynb"), as_version=4)
    if any(code(released) == code(nbformat.read(path, as_version=4)) for path in NOTEBOOKS):
        pytest.skip("it is one of today's notebooks")
    monkeypatch.delenv("MPLBACKEND")
    run_notebook(released, tmp_path)


def run_notebook(notebook, tmp_path):
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    assert not [output for output in complaints(notebook) if "Warning" in output.get("text", "")]
