"""Finding or fetching the files of named data sets."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pooch

from lcx.core.errors import UserError


@dataclass(frozen=True)
class PublicFile:
    name: str
    """Its path under LCX_DATA_DIR, and under the cache."""
    url: str
    sha256: str

    def fetch(self) -> Path:
        """The file, with its hash checked: from LCX_DATA_DIR, which is never written to, or else the user's cache."""
        if (folder := os.environ.get("LCX_DATA_DIR")) and (local := Path(folder).expanduser() / self.name).is_file():
            if pooch.file_hash(str(local)) != self.sha256:
                raise UserError(f"{local} is not the published file: its SHA-256 differs. Replace it with {self.url}")
            return local
        cached = Path(pooch.os_cache("lcx")) / self.name
        try:
            pooch.retrieve(
                self.url, self.sha256, fname=cached.name, path=cached.parent, progressbar=sys.stderr.isatty()
            )
        except (OSError, ValueError) as error:  # a failed request, or a wrong hash
            raise UserError(
                f"Could not download {self.url} ({type(error).__name__}).\n"
                f"Fetch it elsewhere, save it as DIR/{self.name}, and set LCX_DATA_DIR=DIR."
            ) from error
        return cached
