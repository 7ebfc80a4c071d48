"""Sphinx configuration. `make docs` treats warnings as errors."""

from debugtrt import __version__

project = "debugtrt"
release = __version__
html_show_copyright = False
highlight_language = "text"
