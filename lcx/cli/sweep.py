"""`lcx sweep`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from lcx.cli import display
from lcx.cli.report import show_comparison
from lcx.config import overrides
from lcx.config.catalog import Catalog
from lcx.config.compose import compose_in_format, submits
from lcx.config.migration import FORMAT
from lcx.core.errors import Interrupted, RunError, UserError
from lcx.launcher.processes import count_launched
from lcx.report.cells import printable
from lcx.run.logs import libraries_log_to
from lcx.run.signals import interruptible
from lcx.sweep.folder import SweepFolder, TrialRecord
from lcx.sweep.plan import read_plan
from lcx.sweep.pool import Pool
from lcx.sweep.runner import SweepResult, repeat_command, run_sweep
from lcx.sweep.startup import run_preflight

MAX_WORKERS = 256
WORDS = {"COMPLETE": "complete", "PRUNED": "pruned", "FAIL": "failed"}


def sweep(arguments: Namespace) -> int:
    if not 1 <= arguments.workers <= MAX_WORKERS:
        raise UserError(f"--workers {arguments.workers} must be from 1 to {MAX_WORKERS}.")
    if arguments.workers > 1 and count_launched() > 1:
        raise UserError("Processes that torchrun has started serve one trial at a time. Leave out --workers.")
    typed = overrides.parse(arguments.overrides, several="List them in the sweep's file, under space or seeds")
    places = [arguments.dir, *(str(override.value) for override in typed if override.key == "output_dir")]
    budgets = {"trials": arguments.trials, "max_time": arguments.max_time}
    catalog = Catalog(arguments.config_dir)
    plan = read_plan(arguments.sweep, typed, catalog, **budgets)
    folder = SweepFolder(next(filter(None, places), Path("runs", "sweeps", plan.name)))
    began_in = folder.read().config["format"] if folder.record_file.exists() else FORMAT
    if began_in < FORMAT:
        plan = read_plan(arguments.sweep, typed, catalog, began_in, **budgets)
    if submits(plan.overrides, catalog) and not arguments.check:
        from lcx.cli import slurm

        return slurm.sweep(compose_in_format(plan.overrides, catalog, began_in), folder, arguments)
    try:
        with interruptible(), libraries_log_to(None), display.workers_progress() as watch:
            pool = Pool(arguments.workers, watch)
            if arguments.check:
                with pool:
                    checked = run_preflight(plan, pool).points
                display.say(f"ok: {plan.name}. Combinations of its settings that were checked: {checked}")
                return 0
            result = run_sweep(plan, folder, pool, _show_trial)
    except Interrupted as stop:
        raise Interrupted(f"{stop} The same command carries on.") from None
    _show_result(result, folder, plan.config_dirs)
    return 0 if result.record.status == "finished" else 1


def _show_trial(trial: TrialRecord) -> None:
    outcome = display.values(trial.values) if trial.state == "COMPLETE" else printable(trial.error or "")
    display.err.print(f"trial {trial.name}: {display.params(trial.params)}\n    {WORDS[trial.state]}: {outcome}")


def _show_result(result: SweepResult, folder: SweepFolder, config_dirs: Sequence[Path]) -> None:
    record = result.record
    states = Counter(trial.state for trial in record.trials)
    if record.best is None:
        raise RunError(
            f"No trial is complete. The last ended so: {record.trials[-1].error}\n"
            f"{display.short(folder.record_file)} has each reason. "
            "Once that is mended, raise --trials or choose another --dir."
        )
    if result.comparison:
        show_comparison(result.comparison)
    if len(record.winners) > 1:
        display.say("\nEach contestant's best trial\n" if result.comparison else "\nThe Pareto front\n", style="bold")
        rows = [
            [each.name, *map("{:.4g}".format, each.values.values()), display.params(each.params)]
            for each in record.winners
        ]
        display.show_table(["trial", *record.objective, "settings"], rows)
    display.say(f"\ntrials   {', '.join(f'{states[state]} {word}' for state, word in WORDS.items() if states[state])}")
    display.say(f"best     trial {record.best.name}: {display.params(record.best.params)}")
    display.say(f"scores   {display.values(record.best.values | _test_scores(result, folder))}")
    display.say(f"results  {display.short(folder.path)}")
    repeat = repeat_command(display.short(folder.best_file), result.seeds, map(display.short, config_dirs))
    display.say(f"repeat   {repeat}")
    for final in result.finals:
        if final.outcome and not final.metrics:
            display.say(f"failed   {final.relative}: {printable(final.outcome.error or '')}")
    for name in {trial.contestant for trial in record.trials} - {winner.contestant for winner in record.winners}:
        display.say(f"failed   every trial of {name}")


def _test_scores(result: SweepResult, folder: SweepFolder) -> dict[str, float]:
    finals = [final for final in result.finals if final.winner == result.record.best and final.metrics]
    runs = [folder.run(final.relative).read_result() for final in finals]
    names = [f"{split}/{run.headline[0]}" for run in runs[:1] for split in ("test", "baseline")]
    return {name: fmean(run.metrics[name] for run in runs) for name in names if name in runs[0].metrics}
