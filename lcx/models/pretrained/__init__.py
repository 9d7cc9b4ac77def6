"""A Hugging Face causal language model, with lcx's mixer in the place of its attention."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, Self

from torch import Tensor, nn

from lcx.attention.base import SoftmaxMixer, token_positions
from lcx.core.errors import UserError
from lcx.core.mixer import Context, MixerFactory
from lcx.core.options import Count, NameOrFolder
from lcx.generation.model import require_fits
from lcx.generation.thinking import with_thinking
from lcx.models.pretrained.changes import Changes
from lcx.models.pretrained.hub import Source
from lcx.models.pretrained.loading import Precision, load_network, load_tokenizer
from lcx.models.pretrained.routed import Routed
from lcx.models.pretrained.survey import AttentionLayer, UnsupportedError
from lcx.models.pretrained.tuned import NOT_TUNED, Tuned, source_of


class SequenceShape(Protocol):
    @property
    def length(self) -> int: ...


class Pretrained(nn.Module):
    """A causal language model of transformers, whose layers hand their q, k and v to a softmax mixer's `core`.

    The keys and values that are cached are the mixers', in `ctx.cache`. There is no dropout of attention weights.
    If `name` is a run of `lm`, the runner passes what it has read of that run as `tuned["name"]`.
    """

    def __init__(
        self,
        *,
        spec: SequenceShape,
        mixer: MixerFactory,
        device: str,
        name: NameOrFolder,
        revision: str | None,
        dtype: Precision,
        device_map: str | None,
        trust_remote_code: bool,
        frozen: bool = True,
        lora_rank: Count | None = None,
        chat_template: bool = False,
        thinking: bool | None = False,
        tuned: Mapping[str, Tuned] = NOT_TUNED,
    ) -> None:
        super().__init__()
        if frozen and lora_rank:
            raise UserError("model.lora_rank is for fine-tuning. Leave it out, or model.frozen.")
        if dtype == "float16" and not (frozen or lora_rank):
            raise UserError("Weights in float16 cannot be trained. Leave model.dtype, and set trainer.precision.")
        run = tuned.get("name")
        if run and not frozen:
            raise UserError(
                f"model.name={name} is a run, whose model can only be frozen here. To train it further, write it to a "
                "folder with `lcx export`, with --merge for an adapter, and give that."
            )
        source = source_of("name", tuned, Source("model.name", name, revision, trust_remote_code))
        self.source = source
        self.name = name
        self.chat_template = chat_template
        self.tokenizer = with_thinking(load_tokenizer(source), thinking)
        if chat_template and not self.tokenizer.chat_template:
            raise UserError(f"model.name={name} has no chat template. Set model.chat_template=false.")
        if dtype == "auto" and (device == "cpu" or not frozen):
            dtype = "float32"
        if run:
            lora_rank = run.lora_rank
        self.loaded = load_network(source, run.dtype if run and dtype == "auto" else dtype, device_map, lora_rank)
        network = self.loaded.network
        self.source_hashes = source.hashes("name")
        try:
            self.routed = Routed(network)
        except UnsupportedError as error:
            raise UserError(
                f"The architecture of model.name={name} {error}, so lcx's attention cannot take the place of its own. "
                "Llama, Qwen, Mistral, Gemma, gpt-oss, Granite and GPT-2 are among those that run."
            ) from error
        self.base = Changes(network, name, has_new_adapter=bool(lora_rank))
        length = run.length if run else spec.length
        self.mixers = nn.ModuleList(self._mixer(mixer, *each, length) for each in enumerate(self.routed.layers))
        self.is_spread = device_map is not None
        self.window = self.routed.window
        self.longest = self.routed.longest
        self.has_recurrent_layers = self.routed.has_recurrent_layers
        has_rotation = any(layer.rotation != "none" for layer in self.routed.layers)
        self.has_learned_positions = not (has_rotation or self.has_recurrent_layers)
        if run:
            self._take_weights(run)

    @staticmethod
    def tokenizer_definition(
        *, name: str, revision: str | None, trust_remote_code: bool, tuned: Mapping[str, Tuned] = NOT_TUNED, **_: Any
    ) -> str:
        source = source_of("name", tuned, Source("model.name", name, revision, trust_remote_code))
        return load_tokenizer(source).backend_tokenizer.to_str()

    def enable_activation_checkpointing(self) -> None:
        self.base.network.gradient_checkpointing_enable({"use_reentrant": False})

    def forward(self, tokens: Tensor, ctx: Context, last: int | Tensor | None = None) -> Tensor:
        """The logits of the token after each of [batch, length]: after the `last` of them, or after these places."""
        if self.has_learned_positions:
            positions = token_positions(tokens[:, None], ctx, ctx.recall(self.mixers[0]))
            self.require_room(int(positions.max()) + 1)
        return self.routed(tokens, ctx, last, list(self.mixers))

    def _mixer(self, make: MixerFactory, place: int, layer: AttentionLayer, length: int) -> nn.Module:
        dim = layer.heads * layer.size
        mixer = make(dim=dim, heads=layer.heads, causal=True, layer=place, length=length, host=layer.host)
        if not isinstance(mixer, SoftmaxMixer):
            raise UserError(f"{type(mixer).__name__} must extend SoftmaxMixer to run in a pretrained model.")
        if layer.rotation == "other" and not mixer.takes_rotated:
            raise UserError(
                f"{type(mixer).__name__} needs queries and keys as they were before their rotation, which lcx cannot "
                f"undo for model.name={self.name}. Choose attention=dense or window, with its positions."
            )
        return mixer.to(layer.device)

    def _take_weights(self, run: Tuned) -> None:
        """Load what a run has trained. Weights of its mixer are left out if another has been chosen."""
        if any(weight.is_meta for weight in self.parameters()):  # into which torch would load nothing
            raise UserError(
                f"model.device_map offloads weights, so those of model.name={self.name} cannot take their place. "
                "Write its model to a folder with `lcx export`, and give that."
            )
        weights = run.read_weights()
        self.source_hashes = {"name": run.identity(weights)}
        if run.source_hash:  # which is the stricter check, and holds in any dtype
            del weights["base.fingerprint"]
        left_over = self.load_state_dict(weights, strict=False).unexpected_keys
        if strays := [name for name in left_over if not name.startswith("mixers.")]:
            raise UserError(f"model.name={self.name} has the weights {strays[0]}, for which its model has no place.")
        self.base.start_from_here()

    def require_room(self, length: int) -> None:
        """Refuse a sequence that is longer than a table of learned positions. Rotary positions have no such limit."""
        if self.has_learned_positions:
            require_fits(self, length, "A sequence", "Shorten it: see task.length and task.eval_lengths.")

    def require_packing(self, key: str, task: str) -> None:
        """Refuse a model that cannot read several texts side by side in one row. `key` is the option that names it."""
        if self.has_recurrent_layers:
            raise UserError(
                f"{key}={self.name} has recurrent layers, which cannot tell apart the texts that task={task} packs "
                "into one row. Choose a model with attention in every layer."
            )

    def _apply(self, change: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Lightning moves a whole model to one device, which would undo a device map."""
        return self if self.is_spread else super()._apply(change, recurse)
