"""Writing a comparison in the format that a file's ending names. Each format imports what it needs."""

import logging
import shlex
from pathlib import Path

from lcx.core.errors import UserError
from lcx.core.files import write_text
from lcx.report import markup
from lcx.report.comparison import Comparison

log = logging.getLogger(__name__)

ENDINGS = (".html", ".md", ".tex", ".csv")
SIGNATURE = b'<meta name="generator" content="lcx '


def require_writable(path: Path) -> None:
    if path.is_dir() or path.suffix.lower() not in ENDINGS:
        raise UserError(f"Cannot write a report to {path}. Name a file that ends in one of {', '.join(ENDINGS)}.")


def write(comparison: Comparison, path: Path) -> None:
    ending = path.suffix.lower()
    try:
        if ending == ".csv":
            from lcx.data.export import write_csv
            from lcx.report.sheet import sheet

            write_csv(sheet(comparison), path)
        elif ending == ".html":
            from lcx.report.page import page

            write_text(path, page(comparison))
        else:
            write_text(path, (markup.markdown if ending == ".md" else markup.latex)(comparison))
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another file.") from error


def write_default_page(comparison: Comparison, folder: Path) -> Path | None:
    """Write the page that a grid or a contest leaves unasked. It replaces only an earlier page of lcx's."""
    path = folder / "report.html"
    if path.exists() and SIGNATURE not in path.read_bytes():
        command = shlex.join(["lcx", "report", str(folder), "--output", "FILE.html"])
        log.warning("%s is not lcx's, so it stays. For the page, run: %s", path, command)
        return None
    write(comparison, path)
    return path
