"""Sphinx's settings for the site. The pages are Markdown, and the reference is the docstrings."""

import re

import tailsvm

project = "tailsvm"
release = tailsvm.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 4  # Links to headings then work alike here and in the repository.
smartquotes_action = "D"  # Dashes only: the quotes in docstrings are those of Python's strings.
default_role = "literal"  # Docstrings put code between single backticks, as Markdown does.

autodoc_typehints = "none"  # The docstrings give the types, in the caller's terms.
autodoc_preserve_defaults = True
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False  # A method that subclasses override is described once.
autodoc_default_options = {"members": True}
add_module_names = False
toc_object_entries_show_parents = "hide"
napoleon_google_docstring = False
napoleon_use_param = False  # Keeps parameters that share a description on one line.
napoleon_custom_sections = [("Attributes", "params_style")]  # Keeps their final underscores.
napoleon_use_rtype = False

html_theme = "furo"
html_title = project
html_show_copyright = False
html_copy_source = False
html_static_path = ["site.css"]
html_css_files = ["site.css"]


def setup(app):
    app.connect("autodoc-skip-member", skip_routing)
    app.connect("autodoc-process-docstring", escape_bars)


def skip_routing(app, kind, name, member, skip, options):
    """Leave out the metadata routing that scikit-learn adds to every estimator."""
    return True if re.fullmatch(r"set_\w+_request|get_metadata_routing", name) else None


def escape_bars(app, kind, name, member, options, lines):
    """Keep |r| an absolute value: outside code, reStructuredText would take it for a macro."""
    code_or_bar = re.compile(r"(^ *(?:>>>|\.\.\.) .*|`+[^`]+`+)|\|")
    lines[:] = [code_or_bar.sub(lambda found: found[1] or r"\|", line) for line in lines]
