"""The manual's source is the whole repository, so that its links also work where it is browsed."""

project = "pymc_smoothmix"
root_doc = "docs/index"
include_patterns = ["README.md", "docs/*.md", "models/*.py"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = project

default_role = "code"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True  # otherwise the fields of a NamedTuple are documented twice
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

nb_custom_formats = {".py": ["jupytext.reads", {"fmt": "py:percent"}]}
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 900
nb_output_stderr = "remove"
nb_merge_streams = True
