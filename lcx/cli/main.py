"""The entry point: arguments in, exit status out."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import lcx
from lcx.cli import commands
from lcx.cli.display import complain, show_logs
from lcx.core.errors import Interrupted, RunError, UserError, exit_status, suggest
from lcx.core.tracebacks import from_own_code

EXAMPLES = """\
examples:
  lcx +experiment=ltsf/quick                                     train and score a forecaster
  lcx +experiment=ltsf/quick data=csv data.path=load.csv         the same on your own table
  lcx -m +experiment=ltsf/quick attention=dense,mamba seed=0,1   a grid of runs
  lcx sweep ltsf/pih --trials 10                                 search for good settings
  lcx report runs/ --output report.html                          compare the runs
  lcx predict RUN_DIR --input load.csv --output forecast.csv     forecast with a saved run

exit status: 0 done, 2 the input is wrong, 1 anything else"""

COMMANDS = {
    "sweep": (commands.sweep, "search for good settings with Optuna, or tune several methods and compare them"),
    "report": (commands.report, "compare the scores and costs of finished runs"),
    "check": (commands.check, "check the config and the data, without training"),
    "prepare": (commands.prepare, "download a run's data and models, so that it can run offline"),
    "resume": (commands.resume, "continue a run that was stopped"),
    "evaluate": (commands.evaluate, "score a saved run's model again, as with other data or settings"),
    "predict": (commands.predict, "write a saved run's predictions to a file"),
    "export": (commands.export, "write a saved run's model for transformers or peft, or as safetensors"),
    "new": (commands.new, "write starter code for a component of your own, with its YAML file and a test"),
    "list": (commands.list_choices, "list the experiments and components; `list matrix` shows which work together"),
    "ui": (commands.ui, "browse your runs in the MLflow UI, on 127.0.0.1"),
    "sync": (commands.sync, "log existing run and sweep folders to MLflow"),
    "doctor": (commands.doctor, "show versions and devices, and check each kernel on this hardware"),
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and {"RANK", "MASTER_ADDR"} <= os.environ.keys():  # as torchrun sets
        from lcx.launcher.rank_zero import run_under_torchrun

        return run_under_torchrun(lambda: _carry_out(arguments))
    return _carry_out(arguments)


def _carry_out(arguments: list[str]) -> int:
    try:
        name = _pop_command(arguments)
        parsed = parser_of(name).parse_intermixed_args(arguments)
        with show_logs():
            return (COMMANDS[name][0] if name else commands.run)(parsed) or 0
    except (UserError, RunError, OSError, Interrupted, KeyboardInterrupt) as error:
        complain(error)
        return exit_status(error)
    except Exception as error:
        error.__traceback__ = from_own_code(error.__traceback__)
        raise


def _pop_command(arguments: list[str]) -> str | None:
    """The first word, past any --config-dir, if it is a command. A run has none."""
    first = 0
    while first + 2 < len(arguments) and arguments[first] in ("-cd", "--config-dir"):
        first += 2
    if not arguments[first].isalpha():
        return None
    if arguments[first] not in COMMANDS:
        raise UserError(f"There is no command {arguments[first]}. {suggest(arguments[first], COMMANDS)}")
    return arguments.pop(first)


def parser_of(name: str | None) -> argparse.ArgumentParser:
    if name is None:
        listed = "".join(f"  {command:10}{summary}\n" for command, (_, summary) in COMMANDS.items())
        parser = argparse.ArgumentParser(
            prog="lcx",
            usage="lcx [-m] +experiment=NAME [KEY=VALUE ...]\n       lcx COMMAND [--help] ...",
            description="Find out whether a long-context method helps on your problem, and at what cost.",
            epilog=f"commands:\n{listed}\n{EXAMPLES}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        parser.add_argument("--version", action="version", version=f"lcx {lcx.__version__}")
        parser.add_argument("-c", "--cfg", choices=["job"], help="print the config and run nothing")
    else:
        parser = argparse.ArgumentParser(prog=f"lcx {name}", description=COMMANDS[name][1])
    if name == "doctor":
        return parser
    add = parser.add_argument
    if name == "new":
        add("kind", metavar="KIND", help="mixer, policy, forecaster, data or task")
        add("name", metavar="NAME", help="what to call it, as in attention=NAME")
        add("--dir", type=Path, default=Path("mine"), help="the folder to pass as --config-dir (default: mine)")
        return parser

    if name in (None, "check", "prepare"):
        add("-m", "--multirun", action="store_true", help="run every combination of the values in KEY=A,B,C")
    if name in ("resume", "evaluate", "predict", "export"):
        add("run_dir", metavar="RUN_DIR", help="the folder of a saved run")
    if name in (None, "check", "prepare", "resume", "evaluate", "predict", "export"):
        add(
            "--trust",
            action="store_true",
            help="allow a saved run to import code from outside lcx and to log to the MLflow server that it names",
        )
    if name == "sweep":
        add("sweep", metavar="SWEEP", help="a name from `lcx list sweep`, or a file")
        add("--trials", type=int, metavar="N", help="the number of trials in all, or for each method that is compared")
        add("--max-time", metavar="TIME", help="seconds or HH:MM:SS, after which no new trial starts")
        add("--workers", type=int, default=1, metavar="K", help="trials to run at once, which share the cores or GPUs")
        add("--dir", help="the folder in which the sweep is saved or resumed (default: runs/sweeps/NAME)")
        add("--check", action="store_true", help="check the sweep's settings, without running a trial")
    if name == "report":
        add("--experiment", metavar="NAME", help="read the runs of this MLflow experiment, in place of folders")
        add("--output", type=Path, metavar="FILE", help="a .html, .md, .tex or .csv file to write")
        for flag, metavar, meaning in (
            ("--baseline", "KEY=VALUE", "the setting that the others are compared with, such as model=ridge"),
            ("--metric", "NAME", "a metric to show, such as mse or val/mse; verdicts are on the first one"),
            ("--group-by", "KEY", "for each value of KEY, such as model, show only the best runs on validation"),
        ):
            add(flag, action="append", default=[], metavar=metavar, help=f"{meaning}; may be repeated")
    if name == "predict":
        add("--input", type=Path, metavar="FILE", help="the data to predict from (default: the run's own data)")
        add("--output", type=Path, metavar="PATH", required=True, help="the file to write, or a folder for images")
        add("--refit", action="store_true", help="train the model again on all of the input before predicting")
    if name == "export":
        add("--output", type=Path, metavar="DIR", required=True, help="a new or empty folder")
        add("--merge", action="store_true", help="merge a LoRA adapter into its model, and write all the weights")
    if name == "ui":
        add("--port", type=int, default=5000, help="default: 5000")
    if name == "list":
        add("group", nargs="?", metavar="GROUP", help="what to list: a config group such as model, or sweep, or matrix")
    elif name in ("sync", "report"):
        count = "+" if name == "sync" else "*"
        keys = "tracking.uri=URI" + " and tracking.experiment=NAME" * (name == "sync")
        add("overrides", nargs=count, metavar="RUN_DIR", help=f"folders, and optionally {keys}")
    else:
        add(
            "overrides",
            nargs="*",
            metavar="KEY=VALUE",
            help="tracking.uri=URI" if name == "ui" else "Hydra overrides of the config, such as optimizer.lr=0.01",
        )
    if name not in ("ui", "sync"):
        add(
            "-cd",
            "--config-dir",
            action="append",
            default=[],
            metavar="DIR",
            help="a folder with your own configs and code",
        )
    return parser
