"""What `model=unet` builds, by the capability that the task needs."""

from lcx.models.denoiser.unet import ImageUNet
from lcx.models.emulator.multiscale import Multiscale

UNETS = {"emulator": Multiscale, "denoiser": ImageUNet}
