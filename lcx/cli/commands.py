"""What each command does with its parsed arguments."""

import os
import socket
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from lcx.cli import display
from lcx.cli.startup import import_runner
from lcx.cli.stores import URI_PREFIX, existing_store, split_off, split_off_uri
from lcx.config.capabilities import matrix
from lcx.config.catalog import CHOOSABLE, Catalog, read_node
from lcx.core.errors import UserError, suggest
from lcx.launcher.processes import local_agent

if TYPE_CHECKING:
    from lcx.config.schema import Config
    from lcx.records.folder import Result


def run(arguments: Namespace) -> int:
    labels, configs = _jobs(arguments)
    if arguments.cfg:
        print("---\n".join(config.to_yaml() for config in configs), end="")
        return 0
    if len({config.is_for_slurm for config in configs}) > 1:
        raise UserError("A grid has one launcher. Give launcher a single value.")
    if configs[0].is_for_slurm:
        from lcx.cli import slurm

        if arguments.multirun:
            return slurm.grid(labels, configs)
        slurm.run(configs[0])
        return 0
    if any(config.settings.trainer.ranks > 1 for config in configs):
        local_agent()  # which then imports while this process does
    if arguments.multirun:
        import_runner()
        from lcx.cli.grid import run_grid

        return run_grid(labels, configs)
    from lcx.tracking.process import tracker_for

    with tracker_for(configs[0].settings.tracking.uri) as tracker, display.progress() as watch:
        import_runner()
        from lcx.run.start import launch

        result = launch(configs[0], watch, tracker=tracker)
    display.show_result(result)
    return 0


def sweep(arguments: Namespace) -> int:
    from lcx.core.bounded_yaml import require_bounded

    if Path(arguments.sweep).is_file():  # before the seconds of imports
        require_bounded(Path(arguments.sweep))
    import_runner()
    from lcx.cli.sweep import sweep

    return sweep(arguments)


def report(arguments: Namespace) -> None:
    from lcx.cli.report import report

    report(arguments)


def check(arguments: Namespace) -> None:
    for label, config in zip(*_jobs(arguments), strict=True):
        with display.progress() as watch:
            import_runner()
            from lcx.run import rehearsal

            job = rehearsal.check(config, watch)
        choices = " ".join(f"{group}={component.name}" for group, component in config.components.items())
        sizes = ", ".join(f"{job.data.split_size(name):,} {name}" for name in ("train", "val", "test"))
        display.say(f"ok: {label or choices}\n    {sizes} {job.data.size_unit}; {job.parameter_count:,} parameters")
        for line in job.data.summary.splitlines():
            display.say(f"    {line}")


def prepare(arguments: Namespace) -> None:
    import_runner()
    from lcx.run import start
    from lcx.run.build import Builder

    for config in _jobs(arguments)[1]:
        groups = ["data", "model"] if {"pretrained", "may_download"} & {*config.offers} else ["data"]
        with display.progress() as watch:
            Builder(config).data(watch).prepare()
            if "model" in groups:
                start.check(config, watch)
        display.say(f"ready: {' '.join(f'{group}={config.components[group].name}' for group in groups)}")


def resume(arguments: Namespace) -> None:
    import_runner()
    from lcx.cli import slurm
    from lcx.run import reopen, start

    _reopen(start.resume, reopen.resumed_config, slurm.resume, arguments)


def evaluate(arguments: Namespace) -> None:
    import_runner()
    from lcx.cli import slurm
    from lcx.run import reopen, start

    _reopen(start.evaluate, reopen.evaluation_config, slurm.evaluate, arguments)


def predict(arguments: Namespace) -> None:
    with display.progress() as watch:
        import_runner()
        from lcx.config import overrides
        from lcx.run.predict import predict

        written = predict(
            arguments.run_dir,
            overrides.parse(arguments.overrides),
            Catalog(arguments.config_dir),
            source=arguments.input,
            output=arguments.output,
            refit=arguments.refit,
            trust=arguments.trust,
            watch=watch,
        )
    display.say(f"Wrote {written} to {arguments.output}" if written else f"Wrote {arguments.output}")


def export(arguments: Namespace) -> None:
    with display.progress() as watch:
        import_runner()
        from lcx.config import overrides
        from lcx.run.export import export

        notes = export(
            arguments.run_dir,
            overrides.parse(arguments.overrides),
            Catalog(arguments.config_dir),
            output=arguments.output,
            merge=arguments.merge,
            trust=arguments.trust,
            watch=watch,
        )
    display.say("\n\n".join([f"Wrote {arguments.output}", *notes]))


def new(arguments: Namespace) -> None:
    from lcx.cli.new import new

    new(arguments)


def list_choices(arguments: Namespace) -> None:
    catalog = Catalog(arguments.config_dir)
    group = arguments.group
    if group not in (None, *(known := [*CHOOSABLE, "sweep", "sweeps", "matrix"])):
        raise UserError(f"There is no group {group}. {suggest(group, known)}")
    if group == "matrix":
        display.show_matrix(matrix(catalog))
    if group in (None, *CHOOSABLE):
        display.show_choices({name: catalog.describe(name) for name in ([group] if group else CHOOSABLE)})
    if group in (None, "sweep", "sweeps"):
        display.show_sweeps({name: read_node("", path).get("summary", "") for name, path in catalog.sweeps().items()})


def sync(arguments: Namespace) -> None:
    from lcx.records.folder import RunFolder
    from lcx.run.logs import libraries_log_to
    from lcx.sweep import tracking
    from lcx.sweep.folder import SweepFolder
    from lcx.tracking import sync as mirror
    from lcx.tracking.store import TrackingStore

    uri, words = split_off_uri(arguments.overrides)
    experiment, paths = split_off("tracking.experiment=", words)
    folders = [
        SweepFolder(path) if SweepFolder(path).record_file.is_file() else RunFolder.existing(path) for path in paths
    ]
    with libraries_log_to(None):
        store = TrackingStore(uri)
        for folder in folders:
            if isinstance(folder, SweepFolder):
                status = tracking.sync(store, folder, experiment).status
            else:
                status = mirror.sync(store, folder, experiment=experiment).status
            display.say(f"{folder.path}: {status}, now in {store}")
        mirror.close_dead_runs(store)


def ui(arguments: Namespace) -> None:
    from lcx.run.logs import libraries_log_to

    uri, others = split_off_uri(arguments.overrides)
    if others:
        raise UserError(f"ui takes no {others[0]}. It takes {URI_PREFIX}URI and --port.")
    with libraries_log_to(None):
        store = existing_store(uri)
    if store.uri.startswith("http"):
        display.say(f"That store is a server with its own UI: {store}")
        return
    try:
        socket.create_server(("127.0.0.1", arguments.port)).close()
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on port {arguments.port} ({error}). Choose another with --port.") from error
    display.say(f"In a few seconds, the runs in {store} will be at http://127.0.0.1:{arguments.port}. Ctrl-C stops it.")
    server = ["--backend-store-uri", store.uri, "--host", "127.0.0.1", "--port", str(arguments.port), "--workers", "1"]
    # Background jobs, which lcx has no use for, cost nine more processes.
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PYTHONWARNINGS": "ignore", **os.environ}
    os.execve(
        sys.executable,
        [sys.executable, "-m", "mlflow", "ui", *server, "--uvicorn-opts", "--log-level warning"],
        environment,
    )


def doctor(_arguments: Namespace) -> int:
    from lcx.cli.doctor import examine

    return examine()


def _reopen(
    command: Callable[..., "Result"],
    configure: Callable[..., "Config"],
    submit: Callable[["Config", Namespace], None],
    arguments: Namespace,
) -> None:
    from lcx.config import overrides
    from lcx.config.compose import submits

    typed = overrides.parse(arguments.overrides)
    catalog = Catalog(arguments.config_dir)
    if submits(typed, catalog):
        submit(configure(arguments.run_dir, typed, catalog, trust=arguments.trust), arguments)
        return
    with display.progress() as watch:
        result = command(arguments.run_dir, typed, catalog, trust=arguments.trust, watch=watch)
    display.show_result(result)


def _jobs(arguments: Namespace) -> tuple[list[str], list["Config"]]:
    """The overrides that set each job apart, and its config. All are checked before any runs."""
    from lcx.config import overrides
    from lcx.config.compose import compose

    catalog = Catalog(arguments.config_dir)
    jobs = (
        overrides.expand(arguments.overrides, catalog) if arguments.multirun else [overrides.parse(arguments.overrides)]
    )
    varied = [index for index, first in enumerate(jobs[0]) if any(job[index] != first for job in jobs)]
    labels = [" ".join(str(job[index]) for index in varied) for job in jobs]
    return labels, [compose(job, catalog, trust=arguments.trust) for job in jobs]
