"""What a model and a checkpoint know of the images."""

from dataclasses import dataclass, field

from lcx.core.data import NOT_EXPORTED


@dataclass(frozen=True, kw_only=True)
class ImageSpec:
    shape: list[int]
    classes: list[str]
    counts: list[int]
    """The number of each class's training images."""
    seen: str = field(metadata=NOT_EXPORTED)
    """The marks of the images that went to training or selection, with a space between two."""
    seen_sketches: str = field(default="", metadata=NOT_EXPORTED)
    """The same images as `copies.to_text` has them, by which they are known after resizing."""
    origin: str | None = field(metadata=NOT_EXPORTED)
    """Where a user's own images lie."""

    @property
    def head_to_tail(self) -> list[int]:
        return sorted(range(len(self.classes)), key=lambda label: -self.counts[label])
