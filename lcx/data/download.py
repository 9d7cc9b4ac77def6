"""Finding or fetching the files of named data sets."""

import itertools
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pooch

from lcx.core.errors import UserError
from lcx.data.cache import cached_file


@dataclass(frozen=True)
class Excerpt:
    """The lines of a download, counted from 1, that make up the data."""

    first: int
    last: int
    download_sha256: str


@dataclass(frozen=True)
class PublicFile:
    name: str
    """The file's path under LCX_DATA_DIR, and under the cache."""
    url: str
    sha256: str
    excerpt: Excerpt | None = None

    def fetch(self) -> Path:
        """The file, with its hash checked: from LCX_DATA_DIR, which is never written to, or else the user's cache."""
        if (folder := os.environ.get("LCX_DATA_DIR")) and (local := Path(folder).expanduser() / self.name).is_file():
            if (found := pooch.file_hash(str(local))) not in (self.sha256, self._download_sha256):
                raise UserError(f"{local} is not the published file: its SHA-256 differs. Replace it with {self.url}")
            return local if found == self.sha256 else self._cut(local)
        cached = Path(pooch.os_cache("lcx")) / self.name
        try:
            pooch.retrieve(
                self.url, self._download_sha256, fname=cached.name, path=cached.parent, progressbar=sys.stderr.isatty()
            )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or type(error).__name__
            reason = reason if isinstance(error, OSError) else "what came is not the published file"
            raise UserError(
                f"Could not download {self.url} ({reason}).\n"
                f"Fetch it elsewhere, save it as DIR/{self.name}, and set LCX_DATA_DIR=DIR."
            ) from error
        return self._cut(cached)

    @property
    def _download_sha256(self) -> str:
        return self.sha256 if self.excerpt is None else self.excerpt.download_sha256

    def _cut(self, download: Path) -> Path:
        if (excerpt := self.excerpt) is None:
            return download

        def cut(draft: Path) -> None:
            with download.open("rb") as lines:
                draft.write_bytes(b"".join(itertools.islice(lines, excerpt.first - 1, excerpt.last)))

        return cached_file("excerpts", self.sha256, Path(self.name).suffix, cut)
