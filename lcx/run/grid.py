"""Which folder each job of a grid has, so that the same grid, or a wider one, carries on where it stopped."""

import itertools
import json
import logging
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

from lcx.core.errors import UserError
from lcx.run import provenance
from lcx.run.build import Builder
from lcx.run.compose import changed_keys, recompose
from lcx.run.config import Config
from lcx.run.folder import WHERE_RESULTS_GO, RunFolder
from lcx.run.logs import quietly
from lcx.run.overrides import flat_config
from lcx.run.start import default_folder

log = logging.getLogger(__name__)


def place(configs: Sequence[Config]) -> list[Config]:
    """Each with its `output_dir`: the numbered folder that already holds its run, or else the first that is free."""
    fallback = default_folder(configs[0].name)
    by_home: defaultdict[Path, dict[int, Config]] = defaultdict(dict)
    for index, config in enumerate(configs):
        Builder(config)
        by_home[Path(config.settings.output_dir or fallback).expanduser()][index] = config
    folders = {index: folder for home, jobs in by_home.items() for index, folder in _place_in(home, jobs).items()}
    return [config.with_settings(output_dir=str(folders[index].path)) for index, config in enumerate(configs)]


def _place_in(home: Path, jobs: dict[int, Config]) -> dict[int, RunFolder]:
    numbered = sorted((path for path in home.glob("[0-9]*") if path.name.isdecimal()), key=lambda path: int(path.name))
    held = [folder for folder in map(RunFolder, numbered) if folder.holds_a_run()]
    catalog, unmatched = next(iter(jobs.values())).catalog, defaultdict(list)
    for folder in held:  # recomposing builds nothing, so it needs no trust
        unmatched[_identity(recompose(folder.read_config(), [], catalog, trust=True))].append(folder)
    found = {index: same.pop(0) for index, config in jobs.items() if (same := unmatched[_identity(config)])}
    new = [index for index in jobs if index not in found]
    if new and (stranger := next(itertools.chain(*unmatched.values()), None)):
        keys = min((changed_keys(stranger.read_config(), job, WHERE_RESULTS_GO) for job in jobs.values()), key=len)
        raise UserError(
            f"{stranger.path} already holds a run that is no job of this grid"
            + (f": it has another {', '.join(keys[:3])}. " if keys else ". ")
            + "Choose another output_dir or, to widen that grid, list its values as well."
        )
    _require_unchanged({folder: jobs[index] for index, folder in found.items()})
    taken = {folder.path for folder in held}
    free = (folder for number in itertools.count() if (folder := RunFolder(home / str(number))).path not in taken)
    for index, folder in zip(new, free, strict=False):
        folder.forget_false_start()
        folder.require_vacant()
        found[index] = folder
    return found


def _identity(config: Config) -> str:
    values = flat_config(config.here().to_tree()).items()
    return json.dumps({key: value for key, value in values if key not in WHERE_RESULTS_GO}, sort_keys=True, default=str)


def _require_unchanged(jobs: dict[RunFolder, Config]) -> None:
    """A job that is skipped must not pass an old file's score off as the new one's."""
    hashes: dict[Hashable, str] = {}
    edited = 0
    for folder, config in jobs.items():
        builder, result, options = Builder(config), folder.read_result(), config.components["data"].options
        if "path" in options:
            if builder.data_key not in hashes:
                with quietly():
                    hashes[builder.data_key] = builder.data().fingerprint
            if hashes[builder.data_key] != result.data_hash:
                raise UserError(f"{options['path']} has changed since {folder.path} ran. Choose another output_dir.")
        edited += provenance.source_hashes(builder) != result.source_hashes
    if edited:
        log.warning("Your components' source has changed since %d of these jobs ran. Their results stand.", edited)
