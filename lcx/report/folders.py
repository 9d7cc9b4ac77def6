"""Finding runs in folders."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lcx.config.overrides import flat_config
from lcx.core.errors import UserError
from lcx.core.files import lies_in, naturally
from lcx.records.blocks import Blocks, read_blocks
from lcx.records.folder import RunFolder, read_stored_json
from lcx.records.summary import own_figures
from lcx.report.record import Curves, Record, without_untested_trials

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True, eq=False)
class FolderRecord(Record):
    folder: RunFolder

    @classmethod
    def read(cls, path: Path) -> Self:
        folder = RunFolder.existing(path)
        result = folder.read_result()
        settings = {key: str(value) for key, value in flat_config(folder.read_config()).items()}
        return cls(
            folder=folder,
            name=str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path),
            status=result.status,
            error=result.error,
            settings=settings,
            source_hashes=result.source_hashes,
            defaults=result.defaults,
            is_evaluation=result.parent_run_id is not None,
            at_fit={key: str(value) for key, value in result.at_fit.items()},
            resumed_with=result.resumed_with,
            metrics=result.metrics,
            headline=result.headline[0],
            data_hash=result.data_hash,
            directions=result.directions,
            costs=result.costs,
            is_trial=any(up.name == "trials" and (up.parent / "sweep.json").is_file() for up in folder.path.parents),
            started=result.started,
        )

    def read_blocks(self) -> dict[str, Blocks]:
        return read_blocks(self.folder.blocks_file)

    def curves(self, metrics: list[str]) -> Curves:
        rows, _ = self.folder.read_metrics()
        return {name: [(row["step"], row[name]) for row in rows if name in row] for name in metrics}

    def figures(self) -> dict[str, bytes]:
        return own_figures(self.folder.path)


def read_folders(paths: Iterable[str | Path]) -> list[Record]:
    """The runs in these folders, at any depth. A damaged run is left out, with a warning."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not (runs := list(_runs_in(path.expanduser()))):
            raise UserError(f"{path} holds no run." if path.expanduser().is_dir() else f"{path} is not a folder.")
        found |= {real: run for run in runs if (real := run.resolve()) not in found}
    records: list[Record] = []
    for run in found.values():
        try:
            records.append(FolderRecord.read(run))
        except (UserError, OSError) as error:
            log.warning("Left out %s: %s", run, error)
    return without_untested_trials(records)


def _runs_in(top: Path) -> Iterator[Path]:
    for place, inner, files in os.walk(top):
        if "result.json" in files and "config.yaml" in files:
            yield Path(place)
        elif "sweep.json" in files and (finals := _finals(Path(place, "sweep.json"))):
            yield from (Path(place, final) for final in finals)  # a contest's trials would flatter their own winners
            inner.clear()
        # A store's artifacts are copies of the same runs.
        inner[:] = sorted((name for name in inner if name[0] != "." and name != "lcx-artifacts"), key=naturally)


def _finals(record_file: Path) -> list[str]:
    """The finals that a sweep's record names. A stranger's must not pull a private run into a report."""
    try:
        named = list(read_stored_json(record_file).get("finals", []))
    except UserError as error:
        log.warning("%s", error)
        return []
    finals = [final for final in named if lies_in(record_file.parent / final, record_file.parent)]
    if len(finals) < len(named):
        log.warning("Left out %d runs that %s names outside its folder.", len(named) - len(finals), record_file)
    return finals
