"""Sphinx configuration."""

import skpacbayes

project = "skpacbayes"
copyright = "the skpacbayes developers"
release = skpacbayes.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
html_theme = "pydata_sphinx_theme"
html_theme_options = {"header_links_before_dropdown": 4}
default_role = "literal"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_typehints = "none"
autosummary_ignore_module_all = False
numpydoc_show_class_members = False
sphinx_gallery_conf = {"examples_dirs": "../examples", "gallery_dirs": "gallery"}
# The docstrings that scikit-learn adds to the estimators link to its own manual.
suppress_warnings = ["ref.ref", "ref.term"]
