"""The features behind FID (Heusel et al., 2017), from torch-fidelity's port of the original Inception network."""

import numpy as np
import torch
from torch import Tensor, nn

from lcx.core.extras import library
from lcx.data.download import PublicFile

WEIGHTS = PublicFile(
    "images/weights-inception-2015-12-05-6726825d.pth",
    "https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/weights-inception-2015-12-05-6726825d.pth",
    "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2",
)
IMAGES_AT_ONCE = 50


def load_network() -> nn.Module:
    extractor = library("torch_fidelity", "fid").FeatureExtractorInceptionV3
    return extractor("inception", ["2048"], feature_extractor_weights_path=str(WEIGHTS.fetch()))


class Inception:
    """The Inception network, and as `reference` the training images, with which published figures compare."""

    def __init__(self, network: nn.Module, reference: np.ndarray) -> None:
        self.network = network
        self.reference = torch.from_numpy(reference)

    def features(self, pixels: Tensor, device: torch.device) -> Tensor:
        self.network.to(device)
        parts = pixels.expand(-1, 3, -1, -1).split(IMAGES_AT_ONCE)
        return torch.cat([self.network(part.to(device))[0].cpu() for part in parts]).double()
