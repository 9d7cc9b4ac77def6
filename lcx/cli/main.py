"""The entry point: arguments in, exit status out."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import lcx
from lcx.cli import commands
from lcx.cli.display import complain, show_logs
from lcx.core.errors import Interrupted, RunError, UserError, suggest

EXAMPLES = """\
examples:
  lcx +experiment=ltsf/quick                                     train and score a forecaster
  lcx +experiment=ltsf/quick data=csv data.path=load.csv         the same on your own table
  lcx -m +experiment=ltsf/quick attention=dense,mamba seed=0,1   a grid of runs
  lcx predict RUN_DIR --input load.csv --output forecast.csv     forecast with a saved run

exit status: 0 done, 2 the input is wrong, 1 anything else"""

COMMANDS = {
    "check": (commands.check, "validate the config, the combination and the data; run nothing"),
    "prepare": (commands.prepare, "download all that a machine with no network will need"),
    "resume": (commands.resume, "carry on a run that was stopped"),
    "evaluate": (commands.evaluate, "score a saved run again, as a new run"),
    "predict": (commands.predict, "write a saved run's predictions to a file"),
    "list": (commands.list_choices, "show what exists; `list matrix` shows what combines"),
    "ui": (commands.ui, "open the MLflow UI on this store, on 127.0.0.1"),
    "sync": (commands.sync, "enter run folders into this store"),
    "doctor": (commands.doctor, "show versions and devices, and check each kernel on this hardware"),
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        name = _pop_command(arguments)
        parsed = _parser(name).parse_intermixed_args(arguments)
        with show_logs():
            return (COMMANDS[name][0] if name else commands.run)(parsed) or 0
    except UserError as error:
        complain(error)
        return 2
    except (RunError, OSError, Interrupted, KeyboardInterrupt) as error:
        complain(error)
        return 1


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


def _parser(name: str | None) -> argparse.ArgumentParser:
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

    if name in (None, "check", "prepare"):
        add("-m", "--multirun", action="store_true", help="a grid over every KEY=A,B,C")
    if name in ("resume", "evaluate", "predict"):
        add("run_dir", metavar="RUN_DIR")
        add("--trust", action="store_true", help="let the run build classes from outside lcx and its plugins")
    if name == "predict":
        add("--input", type=Path, metavar="FILE", help="what to predict from (default: the run's own data)")
        add("--output", type=Path, metavar="PATH", required=True, help="the file to write")
        add("--refit", action="store_true", help="first fit the model afresh to all of the input")
    if name == "ui":
        add("--port", type=int, default=5000, help="default: 5000")
    if name == "list":
        add("group", nargs="?", metavar="GROUP", help="a config group, or matrix")
    elif name == "sync":
        add("overrides", nargs="+", metavar="RUN_DIR", help="run folders, and optionally tracking.uri=URI")
    else:
        add(
            "overrides",
            nargs="*",
            metavar="KEY=VALUE",
            help="tracking.uri=URI" if name == "ui" else "overrides, in Hydra's grammar",
        )
    if name not in ("ui", "sync"):
        add(
            "-cd", "--config-dir", action="append", default=[], metavar="DIR", help="a folder of your own config groups"
        )
    return parser
