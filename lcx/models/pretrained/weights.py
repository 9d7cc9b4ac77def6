"""Loading a network's weights, without the kernels that transformers would fetch from the Hub and run."""

from typing import Any

from lcx.core.errors import UserError
from lcx.core.extras import library
from lcx.models.pretrained.hub import Source

# A model's config.json can name a kernel as its implementation of attention or of experts. None is the built-in one.
NO_HUB_KERNELS = {"use_kernels": False, "attn_implementation": None, "experts_implementation": None}

# These fetch a kernel whatever `use_kernels` says. The first kinds can be unpacked into plain weights instead.
DEQUANTIZED = ("fp8", "mxfp8", "mxfp4", "metal")
NEED_HUB_KERNELS = ("eetq", "fbgemm_fp8", "nvfp4", "gguf", "rwkv", "mra", "yoso", "sam3_video")


def load_config(source: Source) -> Any:
    return source.load(library("transformers").AutoConfig.from_pretrained)


def load_weights(source: Source, auto_class: Any, *, may_lack: str | None = None, **options: Any) -> Any:
    """The network that one of transformers' auto classes makes from `source`. Every model in lcx is loaded here.

    Args:
        source: Where the model lies.
        auto_class: Such as `AutoModelForCausalLM`.
        may_lack: The prefix of weights that the caller does not use. Any other that is missing would be random.
        options: For `from_pretrained`.
    """

    def load(name: str, **how: Any) -> Any:
        # Read together with the weights, since the cache may hold only the config of an earlier commit.
        config = library("transformers").AutoConfig.from_pretrained(name, **how)
        _avoid_kernels(config, source)
        return auto_class.from_pretrained(
            name, config=config, output_loading_info=True, **NO_HUB_KERNELS, **how, **options
        )

    network, report = source.load(load)
    if missing := [name for name in report["missing_keys"] if not (may_lack and name.startswith(may_lack))]:
        raise UserError(f"{source.key}={source.name} is no whole {type(network).__name__}: it lacks {min(missing)}.")
    return network


def _avoid_kernels(config: Any, source: Source) -> None:
    """Have quantised weights unpacked where that is possible, and refuse a model that cannot do without a kernel."""
    text_config = config.get_text_config(decoder=True)
    quantization = getattr(config, "quantization_config", None) or getattr(text_config, "quantization_config", None)
    method = quantization.get("quant_method") if quantization else None
    if quantization and method in DEQUANTIZED:
        quantization["dequantize"] = True
    for kind in (method, config.model_type):
        if kind in NEED_HUB_KERNELS and not source.trust_remote_code:
            raise UserError(
                f"{source.key}={source.name} is a {kind} model, for which transformers would fetch code from the Hub "
                "and run it. Choose another model, or one that is not quantised."
            )
