"""The manual as a site. From the repository's root: sphinx-build -W -c docs/site . build/manual"""

import sys
from importlib import metadata
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = "slaen_sf"
release = metadata.version("slaen-sf")
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "manual"]

root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "docs/reference/*.rst", "notebooks/*.ipynb"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 3
smartquotes_action = "D"  # dashes only: quotes stay as they are typed in code
nb_execution_mode = "off"  # the notebooks are committed with their outputs, and the tests run them

autosummary_generate = False
autodoc_typehints = "none"  # the docstrings give shapes and units, which say more
autodoc_member_order = "bysource"
add_module_names = False
autodoc_preserve_defaults = True
napoleon_numpy_docstring = False
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style"), "Returns"]  # prose, where a colon marks no type
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"slaen_sf {release}"
html_show_copyright = html_copy_source = False
