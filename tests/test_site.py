"""`make docs` builds a site that stands alone, and fails on a broken link."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def make_docs(tutorial):
    """Build a small manual in the current folder, with the real Makefile and settings."""
    pages = {
        "README.md": "# Front\n\n## Docs\n\n[Zebras](docs/guides/zebras.md), then [ants](docs/guides/ants.md).\n",
        "docs/tutorial.md": f"# Tutorial\n\n{tutorial}\n",
        "docs/guides/ants.md": "# Ants\n\n## The `nest=` key\n",
        "docs/guides/zebras.md": "# Zebras\n",
    }
    Path("docs/guides").mkdir(parents=True)
    for name, text in pages.items():
        Path(name).write_text(text)
    for name in ("Makefile", "docs/conf.py", "docs/site.css"):
        shutil.copyfile(ROOT / name, name)
    settings = [f"BIN={Path(sys.executable).parent}", "--assume-old=.venv/.installed-docs"]
    return subprocess.run(["make", "docs", *settings], capture_output=True, text=True)


def test_the_site_finds_its_pages_and_loads_nothing_from_elsewhere():
    built = make_docs("See [the list](../README.md#docs) and [the key](guides/ants.md#the-nest-key).")
    assert built.returncode == 0, built.stderr

    front = Path("build/docs/index.html").read_text()
    assert re.findall(r'class="toctree-l1"><a [^>]*>(\w+)', front) == ["Tutorial", "Zebras", "Ants"]
    assert "nest" in Path("build/docs/searchindex.js").read_text()
    for file in Path("build/docs").rglob("*"):
        if file.suffix in (".html", ".css"):
            assert not re.search(r"""(src=|<link [^>]*href=|url\(|@import )["']?(https?:)?//""", file.read_text()), file


@pytest.mark.parametrize(
    "link", ["[page](guides/bees.md)", "[part](guides/ants.md#queens)", "[here](#queens)", "![picture](queens.png)"]
)
def test_a_broken_link_fails_the_build(link):
    built = make_docs(link)
    assert built.returncode != 0
    assert re.search(r"tutorial\.md.*(bees|queens)", built.stderr)
