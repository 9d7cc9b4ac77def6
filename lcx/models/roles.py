"""The models that serve several tasks, by the capability that the task needs."""

from lcx.models.decoder import Decoder
from lcx.models.denoiser.unet import ImageUNet
from lcx.models.emulator.multiscale import Multiscale
from lcx.models.regressor.decoder import RegressionDecoder

DECODERS = {"language_model": Decoder, "regressor": RegressionDecoder}
UNETS = {"emulator": Multiscale, "denoiser": ImageUNet}
