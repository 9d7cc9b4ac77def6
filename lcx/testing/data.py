"""The checks of a data source."""

from functools import cached_property
from itertools import combinations

import torch

from lcx.config.schema import Config
from lcx.core.content_hash import content_hash
from lcx.core.data import SPLIT_NAMES, Split, SplitName, spec_as_dict
from lcx.core.errors import UserError
from lcx.run import start
from lcx.run.build import Builder
from lcx.testing.asserts import Checks, require

SAMPLE = 1000
"""Of a long split, so many items are compared at its start, at its end, and evenly in between."""
SEEDING = "Draw from a generator of its own, seeded by a constant or by the constructor's `seed`"


def checks(config: Config) -> Checks:
    """Items are compared only if batches are plain values. An object that reads its items later shows none."""
    subject = DataChecks(config)
    by_item = {"repeatable": subject.repeatable, "disjoint_splits": subject.disjoint_splits}
    return {"fingerprint": subject.fingerprint} | (by_item if subject.has_plain_batches() else {})


class DataChecks:
    """Checks the chosen source, against itself and against a second instance, as a resumed run builds one."""

    def __init__(self, config: Config) -> None:
        self.data = start.check(config).data
        self.second = Builder(config).data()
        self.second.expect(SPLIT_NAMES)

    def has_plain_batches(self) -> bool:
        splits = map(self.data.items, SPLIT_NAMES)
        first_batches = [split[torch.tensor([0])] for split in splits if len(split)]
        try:
            content_hash(first_batches)
        except UserError:
            return False
        return True

    @cached_property
    def hashes(self) -> dict[SplitName, dict[int, str]]:
        return {name: _hashes(self.data.items(name)) for name in SPLIT_NAMES}

    def fingerprint(self) -> None:
        """The second instance has the same fingerprint and spec."""
        require(self.second.fingerprint == self.data.fingerprint, "it differs when the source is built again")
        specs = {content_hash([spec_as_dict(each.spec)]) for each in (self.data, self.second)}
        require(len(specs) == 1, "the spec differs when the source is built again")

    def repeatable(self) -> None:
        """The items are the same at a second call, and from the second instance."""
        for data, occasion in ((self.data, "between two calls"), (self.second, "when the source is built again")):
            for name, first in self.hashes.items():
                require(_hashes(data.items(name)) == first, f"the {name} split differs {occasion}. {SEEDING}")

    def disjoint_splits(self) -> None:
        """No item is in two splits."""
        for first, second in combinations(SPLIT_NAMES, 2):
            id_in_first = {hashed: item for item, hashed in self.hashes[first].items()}
            if shared := [item for item, hashed in self.hashes[second].items() if hashed in id_in_first]:
                twin = id_in_first[self.hashes[second][shared[0]]]
                raise AssertionError(
                    f"item {shared[0]} of {second} is item {twin} of {first}, so scores would be too good. "
                    f"Of the {len(self.hashes[second]):,} items of {second} that were compared, {len(shared):,} are so"
                )


def _hashes(split: Split) -> dict[int, str]:
    """The hash of each sampled item, by its id."""
    ids = range(len(split))
    sample = sorted({*ids[:SAMPLE], *ids[:: len(ids) // SAMPLE + 1], *ids[-SAMPLE:]})
    return {item: content_hash([split[torch.tensor([item])]]) for item in sample}
