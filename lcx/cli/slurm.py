"""The commands, under `launcher=slurm`."""

from argparse import Namespace
from collections.abc import Sequence

from lcx.cli import display
from lcx.cli.grid import conclude_grid
from lcx.config.overrides import quoted
from lcx.config.schema import Config
from lcx.core.errors import RunError, UserError, exit_status
from lcx.launcher import slurm
from lcx.launcher.slurm import Slurm, Submitted
from lcx.launcher.slurm.job import Command, require_fit_for_logs
from lcx.records.folder import RunFolder
from lcx.run.build import Builder
from lcx.run.grid import place
from lcx.run.logs import libraries_log_to
from lcx.run.start import in_vacant_folder
from lcx.sweep import tracking
from lcx.sweep.folder import SweepFolder
from lcx.tracking import sync as mirror
from lcx.tracking.names import named
from lcx.tracking.store import open_store


def run(config: Config) -> None:
    launcher = Slurm.of(config)
    config = named(in_vacant_folder(config))
    Builder(config)
    _run_one(launcher, slurm.command_for(config), config)


def resume(config: Config, arguments: Namespace) -> None:
    _run_one(
        Slurm.of(config), Command(_repeated("resume", config, arguments), RunFolder(arguments.run_dir).path), config
    )


def evaluate(config: Config, arguments: Namespace) -> None:
    folder = RunFolder.of(in_vacant_folder(config)).path
    first = [*_repeated("evaluate", config, arguments), f"output_dir={quoted(str(folder))}"]
    again = ["--trust", *slurm.config_dir_options(config.catalog.user_folders)]
    _run_one(Slurm.of(config), Command(first, folder, resume_with=again), config)


def grid(labels: Sequence[str], configs: Sequence[Config]) -> int:
    launchers = [*map(Slurm.of, configs)]
    placed = place(configs)
    jobs = {}
    for config in placed:  # so that a refusal leaves no job in the queue
        require_fit_for_logs(RunFolder.of(config).path)
    for number, (launcher, config) in enumerate(zip(launchers, placed, strict=True)):
        folder = RunFolder.of(config)
        if not (folder.holds_a_run() and folder.read_result().status == "finished"):
            jobs[number] = _submit(launcher, slurm.command_for(config))
    if not _await([*jobs.values()], launchers[0]):
        return 0
    for config in placed:
        _enter(RunFolder.of(config), config)
    return conclude_grid(labels, placed, [_status(jobs[at]) if at in jobs else 0 for at in range(len(placed))])


def sweep(config: Config, folder: SweepFolder, arguments: Namespace) -> int:
    """Each worker is a job, and they share the sweep through its folder."""
    folder.require_vacant()
    budgets = {"--trials": arguments.trials, "--max-time": arguments.max_time}
    words = [
        *("sweep", arguments.sweep, f"--dir={folder.path}", *slurm.config_dir_options(config.catalog.user_folders)),
        *(f"{option}={value}" for option, value in budgets.items() if value is not None),
        *arguments.overrides,
    ]
    launcher = Slurm.of(config)
    jobs = [_submit(launcher, Command(words, folder.path), worker) for worker in range(arguments.workers)]
    if not _await(jobs, launcher):
        return 0
    if folder.record_file.is_file():
        with libraries_log_to(None):
            if store := open_store(config.settings.tracking.uri):
                tracking.sync(store, folder)
        if best := folder.read().best:
            display.say(f"best     trial {best.name}: {display.params(best.params)}")
            display.say(f"scores   {display.values(best.values)}\nresults  {display.short(folder.path)}")
    return max(map(_status, jobs))


def _repeated(command: str, config: Config, arguments: Namespace) -> list[str]:
    options = ["--trust"] * arguments.trust + slurm.config_dir_options(config.catalog.user_folders)
    return [command, str(RunFolder(arguments.run_dir).path), *options, *arguments.overrides]


def _run_one(launcher: Slurm, command: Command, config: Config) -> None:
    if _await([job := _submit(launcher, command)], launcher):
        _enter(RunFolder(command.folder), config)
        job.require_success()
        display.show_result(RunFolder(command.folder).read_result())


def _submit(launcher: Slurm, command: Command, worker: int = 0) -> Submitted:
    job = launcher.submit(command, worker)
    display.say(f"queued   Slurm job {job.job_id}, which logs to {display.short(job.log_file)}")
    return job


def _await(jobs: Sequence[Submitted], launcher: Slurm) -> bool:
    if launcher.wait:
        slurm.wait_for(jobs)
    return launcher.wait


def _enter(folder: RunFolder, config: Config) -> None:
    """Enter a run in the tracking store. From this one machine, SQLite is safe."""
    with libraries_log_to(None):
        if folder.holds_a_run() and (store := open_store(config.settings.tracking.uri)):
            mirror.sync(store, folder)


def _status(job: Submitted) -> int:
    try:
        job.require_success()
    except (UserError, RunError) as error:
        display.complain(error)
        return exit_status(error)
    return 0
