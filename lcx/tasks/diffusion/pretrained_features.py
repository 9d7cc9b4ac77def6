"""The features of a pretrained vision model."""

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.core.errors import UserError, first_line
from lcx.core.extras import library
from lcx.models.pretrained.hub import Source
from lcx.models.pretrained.weights import load_weights
from lcx.tasks.diffusion.features import to_bytes
from lcx.tasks.diffusion.splits import marks

IMAGES_AT_ONCE = 32
MOST_REMEMBERED = 50_000


class PretrainedFeatures:
    """The pooled output of a model of transformers, such as DINOv2 or a ResNet.

    The same real images are asked for at every validation, and by the distances and the classifier alike, so the
    features of recent images are remembered.

    Args:
        source: The model.
        side: Images are scaled to a square of this side.
        device: Where the model runs.
    """

    def __init__(self, source: Source, side: int, device: str) -> None:
        transformers = library("transformers")
        self.network = load_weights(source, transformers.AutoModel, dtype="float32").to(device).eval()
        processor = source.load(transformers.AutoImageProcessor.from_pretrained, backend="pil")
        self.mean = torch.tensor(processor.image_mean).view(-1, 1, 1)
        self.deviation = torch.tensor(processor.image_std).view(-1, 1, 1)
        self.side = side
        self.device = device
        self.remembered: dict[str, Tensor] = {}
        try:
            self._features(torch.zeros(1, 3, side, side, dtype=torch.uint8))
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise UserError(
                f"{source.key}={source.name} gives no pooled features for images of {side} by {side}: "
                f"{first_line(error)} Try task.feature_size=224, or a model such as facebook/dinov2-small."
            ) from error

    def __call__(self, images: Tensor) -> Tensor:
        """The features, [images, features], of images in [-1, 1]."""
        if len(self.remembered) > MOST_REMEMBERED:
            self.remembered.clear()
        pixels = to_bytes(images)
        keys = marks(pixels.numpy()).tolist()
        new = {key: image for key, image in zip(keys, pixels, strict=True) if key not in self.remembered}
        if new:
            parts = torch.stack(list(new.values())).split(IMAGES_AT_ONCE)
            self.remembered.update(zip(new, torch.cat([self._features(part) for part in parts]), strict=True))
        return torch.stack([self.remembered[key] for key in keys])

    @torch.no_grad()
    def _features(self, pixels: Tensor) -> Tensor:
        scaled = F.interpolate(pixels / 255, (self.side, self.side), mode="bilinear", antialias=True)
        inputs = ((scaled - self.mean) / self.deviation).to(self.device)
        return self.network(pixel_values=inputs).pooler_output.flatten(1).cpu().double()
