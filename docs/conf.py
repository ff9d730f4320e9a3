"""Sphinx settings for the manual."""

import doctest

from causal_estimators import __version__

project = "causal-estimators"
version = release = __version__
extensions = ["sphinx.ext.autodoc", "sphinx.ext.doctest", "numpydoc"]
exclude_patterns = ["_build"]
html_theme = "alabaster"
html_theme_options = {"page_width": "1100px"}
html_show_copyright = False

doctest_default_flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
autodoc_typehints = "none"
autodoc_default_options = {
    # scikit-learn's own methods, whose docstrings link into its manual, and a listed attribute.
    "exclude-members": "get_metadata_routing, set_fit_request, set_output, set_score_request, "
    "separating_sets_"
}
autodoc_member_order = "bysource"
numpydoc_show_class_members = False
