"""Makes the tables of docs/results.md from tracked runs, and does whichever of those runs are missing.

python tools/results.py FOLDER [TABLE ...] [--write]

A run that is in FOLDER is not repeated, so the command can be given again after a stop. All tables together take many
hours. The page's other tables come from the tools that their sections name, each with --write.
"""

import argparse
from pathlib import Path

import pages
from lcx.config.catalog import Catalog
from tables import (
    comparisons,
    controls,
    diffusion,
    forecasting,
    inference,
    language,
    memory,
    mixers,
    ordering,
    pih,
    scale,
    studies,
    whole_commands,
)
from tables.runs import Runs

PAGE = Path(__file__).parents[1] / "docs/results.md"
MODULES = (
    mixers,
    forecasting,
    pih,
    comparisons,
    diffusion,
    ordering,
    language,
    memory,
    inference,
    scale,
    controls,
    studies,
    whole_commands,
)
TABLES = {table.__name__: table for module in MODULES for table in module.TABLES}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)} (default: all)")
    parser.add_argument("--write", action="store_true", help="put them into the page, and draw its figures again")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.tables) - TABLES.keys():
        parser.error(f"there is no table {unknown.pop()}")
    runs = Runs(arguments.folder, Catalog(), PAGE.parent / "images" if arguments.write else arguments.folder)
    for name in arguments.tables or TABLES:
        cells = TABLES[name](runs).fillna("")
        print(name, table := pages.table(cells.columns, cells.to_numpy()), sep="\n", flush=True)
        if arguments.write:
            PAGE.write_text(pages.with_table(PAGE.read_text(encoding="utf-8"), name, table), encoding="utf-8")


if __name__ == "__main__":
    main()
