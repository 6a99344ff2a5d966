"""The Sphinx configuration of `make docs`.

The source directory is the repository's root, so that the README is the home page, and relative
links work both here and on a git host.
"""

import re
from pathlib import Path

from sphinx.util import logging

import streamts as st

PUBLIC_MODULES = [st, st.checks, st.connectors, st.plot, st.simulate]
NAVIGATION = {
    "README": {
        "Guides": "docs/guides/*.md",
        "Manual": "docs/*.md",
        "Reference": "docs/reference/index.md",
        "Releases": "CHANGELOG.md",
    },
    "docs/reference/index": {"Contents": "*.md"},
}

project = html_title = "streamts"
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
exclude_patterns = [".*", "build", "node_modules"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxcontrib.typer"]

default_role = "py:obj"
myst_heading_anchors = 4
smartquotes_action = "D"  # only dashes, because docstrings quote string literals
napoleon_custom_sections = [("Attributes", "params_style")]  # an entry may name several
napoleon_google_docstring = False
napoleon_use_rtype = False
autodoc_member_order = "bysource"
autodoc_mock_imports = ["pyspark", "river"]
autodoc_preserve_defaults = True
autodoc_typehints = "none"  # the docstrings give the types
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_copy_source = html_show_copyright = False


def append_navigation(app, docname, source):
    """Append the toctrees of `NAVIGATION`, which a git host would show as code blocks.

    Pages are in the order in which the tables of `docname` link to them. Other pages come last.
    """
    directory = Path(app.srcdir, docname).parent
    table_rows = "".join(re.findall(r"^\|.*", source[0], re.MULTILINE))

    def get_link_position(page):
        return (table_rows + f"({page})").index(f"({page})")

    for caption, pattern in NAVIGATION.get(docname, {}).items():
        paths = sorted(path for path in directory.glob(pattern) if path.stem != Path(docname).name)
        pages = sorted((str(path.relative_to(directory)) for path in paths), key=get_link_position)
        lines = ["```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```"]
        source[0] += "\n" + "\n".join(lines) + "\n"


def prevent_type_parsing(app, kind, name, value, options, lines):
    """Give an attribute's docstring an empty type: napoleon reads text before a colon as one."""
    if kind in ("attribute", "data", "property") and lines:
        lines[0] = f": {lines[0]}"


def resolve_lazy_imports(app):
    """Bind each public name, because autodoc can't inspect an unresolved `lazy import`."""
    for module in PUBLIC_MODULES:
        for name in module.__all__:
            setattr(module, name, getattr(module, name))


def check_public_names(app, env):
    """Warn of each public object that the reference documents under none of its names."""
    documented_names = env.domains["py"].objects
    public_objects = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in PUBLIC_MODULES
        for name in module.__all__
    }
    documented_ids = {id(public_objects[name]) for name in public_objects.keys() & documented_names}
    for name, value in public_objects.items():
        if id(value) not in documented_ids:
            logging.getLogger(__name__).warning(f"{name} is not in docs/reference")


def setup(app):
    app.connect("builder-inited", resolve_lazy_imports)
    app.connect("autodoc-process-docstring", prevent_type_parsing, priority=100)
    app.connect("source-read", append_navigation)
    app.connect("env-check-consistency", check_public_names)
