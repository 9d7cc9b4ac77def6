"""The record of what a run was trained or selected on, by which it is known again in any file."""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lcx.core.errors import UserError
from lcx.tasks.pde.fields.trajectories import Trajectories, Trajectory
from lcx.tasks.pde.spec import FieldSpec

MOST_HASHES = 2**17  # that one run adds to its checkpoints, which is 1.4 MB


class Span(NamedTuple):
    """A part of the trajectory that `mark` names, in a unit of time that goes with the mark."""

    mark: str
    start: int
    stop: int


def with_spans(seen: Mapping[str, int], spans: Iterable[Span]) -> dict[str, int]:
    """For each mark, the time up to which it has been seen."""
    merged = dict(seen)
    for span in spans:
        merged[span.mark] = max(span.stop, merged.get(span.mark, 0))
    return merged


def with_frames(seen: str, segments: Sequence[np.ndarray]) -> str:
    """Adds the hashes of some segments' frames. If they are too many, each segment gives its smallest."""
    is_thinned = sum(map(len, segments)) > MOST_HASHES
    share = max(1, MOST_HASHES // len(segments)) if is_thinned else None
    kept = [np.sort(hashes)[:share] for hashes in segments]
    return base64.b64encode(np.unique(np.concatenate([decoded(seen), *kept])).astype("<u8").tobytes()).decode()


def decoded(seen: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(seen), "<u8")


def overlaps(segments: Sequence[np.ndarray], hashes: np.ndarray) -> list[bool]:
    """For each segment, whether any of its frames has one of the hashes."""
    shared = set(np.intersect1d(np.concatenate(segments), hashes).tolist())
    return [not shared.isdisjoint(each.tolist()) for each in segments]


def second_frame_mark(trajectory: Trajectory) -> str:
    """What a spec of revision 1 knows a stored trajectory by."""
    return hashlib.sha256(trajectory.read(slice(1, 2)).tobytes()).hexdigest()[:12]


def in_learned_units(found: Trajectories, spec: FieldSpec) -> Trajectories:
    """A run of revision 1 learned a packed file's numbers as they are stored, so it reads its own data that way."""
    if spec.revision > 1 or not found.is_packed:
        return found
    stored = found.as_stored()
    if not any(second_frame_mark(member) in spec.seen for member in stored.members):
        raise UserError(
            f"{found.members[0].file} is packed with scale_factor, add_offset or _Unsigned, which lcx ignored when "
            "this run was made. Train a new run, or save plain arrays in the units that this one learned."
        )
    return stored
