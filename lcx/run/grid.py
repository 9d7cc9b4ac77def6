"""Which folder each job of a grid has, so that the same grid, or a wider one, carries on where it stopped."""

import itertools
import json
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from pathlib import Path

from lcx.config.components import is_path
from lcx.config.compose import as_in_format, changed_keys, recompose
from lcx.config.migration import FORMAT
from lcx.config.overrides import flat_config
from lcx.config.schema import Config
from lcx.core.errors import UserError
from lcx.records import provenance
from lcx.records.folder import WHERE_RESULTS_GO, RunFolder
from lcx.run.build import Builder
from lcx.run.changes import describe_edit, edited_sources
from lcx.run.logs import quietly
from lcx.run.moved import named_hashes
from lcx.run.start import check, default_folder
from lcx.tracking.names import grid_names


def place(configs: Sequence[Config]) -> list[Config]:
    """The configs, each named, and in the numbered folder that already holds its run or else in the first free one."""
    fallback = default_folder(configs[0].name)
    by_home: defaultdict[Path, dict[int, Config]] = defaultdict(dict)
    for index, config in enumerate(configs):
        Builder(config)
        by_home[Path(config.settings.output_dir or fallback).expanduser()][index] = config
    placed = {index: config for home, jobs in by_home.items() for index, config in _place_in(home, jobs).items()}
    return [placed[index].with_tracking(name=name) for index, name in enumerate(grid_names(configs))]


def _place_in(home: Path, jobs: dict[int, Config]) -> dict[int, Config]:
    numbered = sorted((path for path in home.glob("[0-9]*") if path.name.isdecimal()), key=lambda path: int(path.name))
    held = [folder for folder in map(RunFolder, numbered) if folder.holds_a_run()]
    catalog = next(iter(jobs.values())).catalog
    unmatched = defaultdict(list)
    for folder in held:  # recomposing builds nothing, so it needs no trust
        unmatched[_identity(recompose(folder.read_config(), [], catalog, trust=True))].append(folder)
    jobs = _as_they_began(jobs, unmatched.keys())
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
    return {index: config.with_settings(output_dir=str(found[index].path)) for index, config in jobs.items()}


def _as_they_began(jobs: dict[int, Config], held: Collection[str]) -> dict[int, Config]:
    """A grid that began under an earlier format goes on with the values that held then, for the keys added since."""
    formats = range(FORMAT, 0, -1) if held else [FORMAT]
    versions = ({index: as_in_format(config, number) for index, config in jobs.items()} for number in formats)
    return max(versions, key=lambda version: sum(_identity(config) in held for config in version.values()))


def _identity(config: Config) -> str:
    values = flat_config(config.here().to_tree()).items()
    return json.dumps({key: value for key, value in values if key not in WHERE_RESULTS_GO}, sort_keys=True, default=str)


def _require_unchanged(jobs: dict[RunFolder, Config]) -> None:
    """A job that is skipped must not pass the score of old data, or of old code, off as that of the new."""
    data_hashes: dict[Hashable, str] = {}
    remedy = "Restore it, or choose another output_dir."
    for folder, config in jobs.items():
        builder = Builder(config)
        result = folder.read_result()
        data = config.components["data"]
        paths = _data_sources(config)
        if paths or not data.built_in:
            if builder.data_key not in data_hashes:
                with quietly():
                    data_hashes[builder.data_key] = builder.data().fingerprint
            if data_hashes[builder.data_key] != result.data_hash:
                changed = " or ".join(paths) or f"data={data.name}"
                raise UserError(f"{changed} has changed since {folder.path} ran. {remedy}")
        edited = edited_sources(folder, config, _source_hashes(builder, result.source_hashes.keys()))
        if edited and folder.holds_work():
            raise UserError(
                f"{describe_edit(edited[0], config)} has changed since {folder.path} ran. {remedy} "
                "To run only the jobs that it affects again, delete their folders."
            )


def _data_sources(config: Config) -> list[str]:
    """The paths, and the names on a hub, from which the data is read."""
    options = config.components["data"].options
    return [str(value) for option, value in options.items() if value and is_path(config, "data", option)]


def _source_hashes(builder: Builder, wanted: Collection[str]) -> dict[str, str]:
    """The source hashes that a job would now record, found without loading a model if that is possible."""
    config = builder.config
    hashes = builder.source_hashes | provenance.first_weights_hash(config)
    hashes |= named_hashes(config, wanted)
    hashes |= provenance.declared_hashes(memory=builder.memory)
    if any(key.startswith("task.") and key not in hashes for key in wanted):  # only the task itself knows
        return check(config).source_hashes
    return hashes
