"""What each command does with its parsed arguments."""

import os
import socket
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from lcx.cli import display
from lcx.core.errors import UserError, suggest
from lcx.run.catalog import CHOOSABLE, Catalog
from lcx.run.combination import matrix

if TYPE_CHECKING:
    from lcx.run.config import Config
    from lcx.run.folder import Result

URI_PREFIX = "tracking.uri="


def run(arguments: Namespace) -> int:
    configs = _configs(arguments)
    if arguments.cfg:
        print("---\n".join(config.to_yaml() for config in configs.values()), end="")
        return 0
    if arguments.multirun:
        from lcx.cli.grid import run_grid

        return run_grid(configs)
    with display.progress() as watch:
        from lcx.run.start import launch

        result = launch(configs[""], watch)
    display.show_result(result)
    return 0


def check(arguments: Namespace) -> None:
    for label, config in _configs(arguments).items():
        with display.progress() as watch:
            from lcx.run import start

            job = start.check(config, watch)
        choices = " ".join(f"{group}={component.name}" for group, component in config.components.items())
        sizes = ", ".join(f"{len(job.data.items(name)):,} {name}" for name in ("train", "val", "test"))
        display.say(f"ok: {label or choices}\n    {sizes} items; {job.parameter_count:,} parameters")


def prepare(arguments: Namespace) -> None:
    from lcx.run.build import Builder

    for config in _configs(arguments).values():
        Builder(config).data().prepare()
        display.say(f"ready: data={config.components['data'].name}")


def resume(arguments: Namespace) -> None:
    from lcx.run import start

    _reopen(start.resume, arguments)


def evaluate(arguments: Namespace) -> None:
    from lcx.run import start

    _reopen(start.evaluate, arguments)


def predict(arguments: Namespace) -> None:
    with display.progress() as watch:
        from lcx.run import overrides
        from lcx.run.predict import predict

        predict(
            arguments.run_dir,
            overrides.parse(arguments.overrides),
            Catalog(arguments.config_dir),
            source=arguments.input,
            output=arguments.output,
            refit=arguments.refit,
            trust=arguments.trust,
            watch=watch,
        )
    display.say(f"Wrote {arguments.output}")


def list_choices(arguments: Namespace) -> None:
    catalog, group = Catalog(arguments.config_dir), arguments.group
    if group == "matrix":
        display.show_matrix(matrix(catalog))
    elif group is None or group in CHOOSABLE:
        display.show_choices({name: catalog.describe(name) for name in ([group] if group else CHOOSABLE)})
    else:
        raise UserError(f"There is no group {group}. {suggest(group, [*CHOOSABLE, 'matrix'])}")


def sync(arguments: Namespace) -> None:
    from lcx.run import mirror
    from lcx.run.folder import RunFolder
    from lcx.run.logs import libraries_log_to
    from lcx.run.store import Store

    uri, paths = _split_off_uri(arguments.overrides)
    folders = [RunFolder.existing(path) for path in paths]
    with libraries_log_to(None):
        store = Store(uri)
        for folder in folders:
            display.say(f"{folder.path}: {mirror.sync(store, folder).status}, now in {store}")


def ui(arguments: Namespace) -> None:
    from lcx.run.logs import libraries_log_to
    from lcx.run.mirror import close_dead_runs
    from lcx.run.store import Store, database_of, resolve_uri

    uri, others = _split_off_uri(arguments.overrides)
    if others:
        raise UserError(f"ui takes no {others[0]}. It takes {URI_PREFIX}URI and --port.")
    if (database := database_of(resolve_uri(uri))) and not database.is_file():
        raise UserError(
            f"There is no store at {database}. Start the UI where your runs started, or give {URI_PREFIX}URI."
        )
    with libraries_log_to(None):
        store = Store(uri)
        close_dead_runs(store)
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


def _reopen(command: Callable[..., "Result"], arguments: Namespace) -> None:
    from lcx.run import overrides

    typed, catalog = overrides.parse(arguments.overrides), Catalog(arguments.config_dir)
    with display.progress() as watch:
        result = command(arguments.run_dir, typed, catalog, trust=arguments.trust, watch=watch)
    display.show_result(result)


def _configs(arguments: Namespace) -> dict[str, "Config"]:
    """Each job's config, under the overrides that set it apart. All are checked before any runs."""
    from lcx.run import overrides
    from lcx.run.compose import compose

    catalog = Catalog(arguments.config_dir)
    if not arguments.multirun:
        return {"": compose(overrides.parse(arguments.overrides), catalog)}
    jobs = overrides.expand(arguments.overrides, catalog)
    varied = [index for index, first in enumerate(jobs[0]) if any(job[index] != first for job in jobs)]
    return {" ".join(str(job[index]) for index in varied): compose(job, catalog) for job in jobs}


def _split_off_uri(words: Sequence[str]) -> tuple[str | None, list[str]]:
    uris = [word.removeprefix(URI_PREFIX) for word in words if word.startswith(URI_PREFIX)]
    return uris[-1] if uris else None, [word for word in words if not word.startswith(URI_PREFIX)]
