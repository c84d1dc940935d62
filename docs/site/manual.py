"""Makes the site from plain Markdown and plain docstrings, so that neither holds a Sphinx directive."""

import inspect
import re
import shutil
import sys
from annotationlib import Format, get_annotations
from functools import cached_property
from pathlib import Path
from types import FunctionType

from docutils import nodes
from sphinx import addnodes

import slaen_sf as sl

MODULES = {
    "slaen_sf": sl,
    **{value.__name__: value for name in sl.__all__ if inspect.ismodule(value := getattr(sl, name))},
}
PUBLIC = {
    f"{module}.{name}": value
    for module in MODULES
    for name in MODULES[module].__all__
    if not inspect.ismodule(value := getattr(MODULES[module], name))
}
RESULTS = {
    name: cls
    for module in sorted(sys.modules)
    if module.startswith("slaen_sf.")
    for name, cls in inspect.getmembers(sys.modules[module], inspect.isclass)
    if cls.__module__ == module and "Attributes:" in (cls.__doc__ or "") and cls not in PUBLIC.values()
}
"""Classes that users get back but never build. Each is shown with what returns it."""
METHODS = FunctionType, classmethod, property, cached_property
API_PAGE = (Path(__file__).parents[1] / "api.md").read_text("utf-8")


def short(name):
    return name.replace("slaen_sf", "sl")


def members(cls):
    """A class's public methods and properties: those of its own that the API page names."""
    ours = {name for base in cls.__mro__ if base.__module__.startswith("slaen_sf") for name in vars(base)}
    named = ours & set(re.findall(r"[`.]([a-z]\w*)", API_PAGE))
    return sorted(name for name in named if isinstance(inspect.getattr_static(cls, name), METHODS))


def results(value):
    """The entries of `RESULTS` that a function or a class's methods return."""
    functions = [getattr(value, name) for name in members(value)] if inspect.isclass(value) else [value]
    annotations = [get_annotations(f, format=Format.STRING) for f in functions if callable(f)]
    hints = " ".join(each.get("return", "") for each in annotations)
    return [RESULTS[word] for word in dict.fromkeys(re.findall(r"\w+", hints)) if word in RESULTS]


def entry(name, value, *options):
    if not inspect.isclass(value):
        return f".. autofunction:: {name}"
    listed = [f":members: {', '.join(members(value))}"] if members(value) else []
    return "\n   ".join([f".. autoclass:: {name}", *listed, *options])


def write_reference(app):
    """A page for each module, and one for each of its functions and classes."""
    folder = app.srcdir / "docs" / "reference"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()

    def write(name, title, *blocks):
        (folder / f"{name}.rst").write_text("\n\n".join([f"{title}\n{'=' * len(title)}", *blocks]), "utf-8")

    for module in MODULES:
        here = {name: PUBLIC[name] for name in sorted(PUBLIC, key=str.lower) if parent(name) == module}
        paged = [name for name in here if callable(here[name])]
        rows = "".join(f"\n   {name.removeprefix(f'{module}.')}" for name in paged)
        table = [f".. autosummary::\n   :toctree: .\n   :signatures: none\n{rows}"] if paged else []
        numbers = [f".. autodata:: {name}" for name in here if isinstance(here[name], int)]
        write(module, short(module), f".. automodule:: {module}", *table, *numbers)
        for name in paged:
            returned = [entry(f"{c.__module__}.{c.__name__}()", c, ":no-index:") for c in results(here[name])]
            heading = [".. rubric:: Results"] if returned else []
            write(name, short(name), entry(name, here[name]), *heading, *returned)


def parent(name):
    return name.rpartition(".")[0]


def add_navigation(app, page, source):
    """The sidebar follows the README's last section: a part for each heading, and a page for each link."""
    if page != app.config.root_doc:
        return
    for part, text in re.findall(r"^### (.*)\n([^#]*)", source[0].partition("\n## Manual\n")[2], re.M):
        pages = [f"{title} <{path}>" for title, path in re.findall(r"^\| \[(.*?)\]\((.*?)\)", text, re.M)]
        if part == "Reference":
            pages += [f"docs/reference/{module}" for module in MODULES]
        source[0] += "\n".join(["\n```{toctree}", ":hidden:", f":caption: {part}", *pages, "```\n"])


def escape_docstring(app, what, name, value, options, lines):
    """In our docstrings, `code` and *emphasis* are markup, but |w| and a * b are maths."""

    def escape(match):
        kept, code, sign = match.groups()
        return kept or (rf"\ ``{code}``\ " if code else f"\\{sign}")

    pattern = r"(^ *>>>.*(?:\n.+)*|(?<= )\*\w[\w' -]*\w\*(?=\W))|`+([^`]+)`+|([|*\\]|_\b)"
    lines[:] = re.sub(pattern, escape, "\n".join(lines), flags=re.M).split("\n")


def link_names(app, document):
    """Code that starts with a public name, such as `sl.theory.variance(w)`, leads to its reference."""
    for code in list(document.findall(nodes.literal)):
        written = re.match(r"(?:sl\.)?([\w.]+)(\(|$)", code.astext())
        name = f"slaen_sf.{written[1]}" if written else ""
        known = name in PUBLIC or parent(name) in PUBLIC
        in_prose = isinstance(code.parent, nodes.paragraph)
        if known and in_prose and not app.env.docname.endswith(name):
            link = addnodes.pending_xref("", code.deepcopy(), refdomain="py", reftype="obj", reftarget=name)
            code.parent.replace(code, link)


def add_index(app, error):
    if error is None and app.builder.name == "html":
        shutil.copy(app.outdir / f"{app.config.root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.connect("builder-inited", write_reference)
    app.connect("source-read", add_navigation)
    app.connect("autodoc-process-docstring", escape_docstring, priority=100)  # before Napoleon adds markup
    app.connect("doctree-read", link_names)
    app.connect("build-finished", add_index)
    return {"parallel_read_safe": True}
