"""Sphinx's settings for `make docs`. The source folder is the repository's root, so links work as they do on GitHub."""

import shutil
from pathlib import Path

from sphinx.application import Sphinx

project = "lcx"
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "docs/**/*.md", "lcx/tasks/ltsf/weather/CREDIT.md"]
exclude_patterns = [".*", "build", "mlruns", "runs"]  # so that they are not searched

extensions = ["myst_parser"]
myst_heading_anchors = 6
smartquotes = False
highlight_language = "text"
suppress_warnings = ["misc.highlighting_failure", "toc.not_included"]

html_theme = "furo"
html_title = "lcx"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = False
html_use_index = False
html_show_copyright = False
html_show_sphinx = False

NAVIGATION = {
    "Tutorial": ["docs/tutorial.md"],
    "Guides": ["docs/guides/*.md"],
    "Extending": ["docs/extending/*.md"],
    "Reference": ["docs/reference/*.md"],
    "Explanations": ["docs/explanations/*.md"],
    "Results": ["docs/results*.md"],
    "Project": ["CHANGELOG.md", "CONTRIBUTING.md"],
}


def add_navigation(app: Sphinx, name: str, source: list[str]) -> None:
    """Give the front page a hidden table of contents. A group's pages come in the order of the README's list."""
    if name != root_doc:
        return
    readme = source[0]
    root = Path(app.srcdir)
    for caption, patterns in NAVIGATION.items():
        pages = [path.relative_to(root).as_posix() for pattern in patterns for path in sorted(root.glob(pattern))]
        pages.sort(key=readme.rfind)
        source[0] += "\n".join(["", "```{toctree}", f":caption: {caption}", ":hidden:", *pages, "```", ""])


def add_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copyfile(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
    app.connect("build-finished", add_index)
