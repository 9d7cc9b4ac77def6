"""The checks of a data source."""

from functools import cached_property
from itertools import combinations

import torch

from lcx.config.schema import Config
from lcx.core.content_hash import content_hash
from lcx.core.data import SPLIT_NAMES, Split, SplitName, spec_as_dict
from lcx.run import start
from lcx.run.build import Builder
from lcx.testing.asserts import Checks, require

SAMPLE = 1000
"""Of a long split, so many items are compared at its start, at its end, and evenly in between."""
SEEDING = "Draw from a generator of its own, seeded by a constant or by the constructor's `seed`"


def checks(config: Config) -> Checks:
    subject = DataChecks(config)
    return {"repeatable": subject.repeatable, "disjoint_splits": subject.disjoint_splits}


class DataChecks:
    """Checks the items that the chosen task makes of the chosen data."""

    def __init__(self, config: Config) -> None:
        self.job = start.check(config)

    @cached_property
    def hashes(self) -> dict[SplitName, dict[int, str]]:
        return {name: _hashes(self.job.items(name)) for name in SPLIT_NAMES}

    def repeatable(self) -> None:
        """The items are the same at a second call, and from a second instance, as a resumed run builds one."""
        for name, first in self.hashes.items():
            require(_hashes(self.job.items(name)) == first, f"the {name} split differs between two calls. {SEEDING}")
        other = Builder(self.job.config).data()
        other.expect(SPLIT_NAMES)
        for name, first in self.hashes.items():
            again = _hashes(self.job.task.items(other, name))
            require(again == first, f"the {name} split differs when the source is built again. {SEEDING}")
        data = self.job.data
        require(other.fingerprint == data.fingerprint, "the fingerprint differs when the source is built again")
        is_same_spec = content_hash([spec_as_dict(other.spec)]) == content_hash([spec_as_dict(data.spec)])
        require(is_same_spec, "the spec differs when the source is built again")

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
