"""Sphinx's settings, for `make docs`. Its source folder is the repository, so that the README's links are checked."""

import re

project = html_title = "dota_draft"
extensions = ["myst_parser"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
exclude_patterns = [".*", "build", "data", "mlruns", "reports"]  # large folders, which need no search

myst_enable_extensions = ["html_image"]  # so that an <img> is copied and checked
myst_heading_anchors = 4  # GitHub's anchors, so that one link serves both
smartquotes = False  # they would turn the -- of an option into a dash
highlight_language = "text"
suppress_warnings = ["misc.highlighting_failure"]  # a language that only GitHub knows, such as csv, stays plain

html_theme = "furo"
html_show_copyright = html_copy_source = html_use_index = False


def add_sidebar(app, page, source):
    """The front page has plain lists of links, which GitHub can show. Each becomes a section of the sidebar."""
    if page == root_doc:
        for section in source[0].split("\n## ")[1:]:
            pages = "\n".join(f"{title} <{file}>" for title, file in re.findall(r"\[(.+)\]\((.+)\.md\)", section))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {section.splitlines()[0]}\n{pages}\n```\n"


def setup(app):
    app.connect("source-read", add_sidebar)
