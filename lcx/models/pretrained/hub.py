"""Loading models and tokenizers from the Hugging Face Hub or from a folder."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from lcx.core.errors import UserError, first_line
from lcx.core.extras import library
from lcx.core.seeds import digest
from lcx.models.pretrained import toy
from lcx.models.pretrained.identity import folder_hash


def is_gone(name: str) -> bool:
    """Whether a name is a folder that is not there. A saved config spells out a folder's whole path."""
    return Path(name).is_absolute() and not Path(name).is_dir()


@dataclass(frozen=True)
class Source:
    """`key` is the option that names it, for messages."""

    key: str
    name: str
    revision: str | None = None
    trust_remote_code: bool = False

    def load(self, loader: Callable[..., Any], **options: Any) -> Any:
        """Load from the cache if possible, so that a model stays the same and a machine with no network never waits."""
        if not sys.stderr.isatty():
            library("transformers").utils.logging.disable_progress_bar()
        options |= {"revision": self.revision, "trust_remote_code": self.trust_remote_code}
        try:
            try:
                return loader(self.name, local_files_only=True, **options)
            except (OSError, ValueError):
                if Path(self.name).is_dir():
                    raise
                self._require_on_hub()
                return loader(self.name, **options)
        except UserError:
            raise
        except Exception as error:  # the libraries raise all kinds, for whatever is amiss in a model's files
            raise UserError(f"Cannot load {self.key}={self.name}: {self._explain(error)}") from error

    def has(self, file: str) -> bool:
        """Whether the cache holds that file of a model on the Hub."""
        if Path(self.name).is_dir():
            return Path(self.name, file).is_file()
        return self._cached(file) is not None

    def hashes(self, option: str) -> dict[str, str]:
        """The model's identity under the name `option`, for `source_hashes`: its Hub commit, or its folder's hash.

        An adapter's identity covers its base. The result is empty for a toy model, and for one that is not on this
        machine, so ask after loading.
        """
        if self.name in toy.LAYERS:
            return {}
        if Path(self.name).is_dir():
            own = folder_hash(Path(self.name), with_code=self.trust_remote_code)
        elif config := self._cached("adapter_config.json") or self._cached("config.json"):
            own = config.parent.name  # the cache names a snapshot by its commit
        else:
            return {}
        base = self.base()
        if base and base.name not in toy.LAYERS:
            base.base()  # which fetches its config, and so its commit, on a machine that lacks it
        return {option: digest([own, *base.hashes(option).values()]) if base else own}

    def base(self) -> Self | None:
        """The model that this is a LoRA adapter of, if it is one."""
        if not (self.has("config.json") or self.has("adapter_config.json") or Path(self.name).is_dir()):
            self._require_on_hub()
            self.load(lambda name, trust_remote_code, **options: _fetch_configs(name, **options))
        if not self.has("adapter_config.json"):
            return None
        config = self.load(
            lambda name, trust_remote_code, **options: library("peft").PeftConfig.from_pretrained(name, **options)
        )
        if config.peft_type != "LORA" or not config.base_model_name_or_path:
            raise UserError(
                f"{self.key}={self.name} must be a LoRA adapter that names its base model, under "
                "base_model_name_or_path in its adapter_config.json."
            )
        if is_gone(config.base_model_name_or_path):
            raise UserError(
                f"{self.key}={self.name} is an adapter of {config.base_model_name_or_path}, which is gone. If that has "
                "moved, set base_model_name_or_path in the adapter's adapter_config.json."
            )
        return type(self)(
            f"the base of {self.key}", config.base_model_name_or_path, config.revision, self.trust_remote_code
        )

    def tokenizer(self) -> Any:
        base = self.base()
        source = base if base and not self.has("tokenizer_config.json") else self
        return source.load(_whole_tokenizer)

    def _cached(self, file: str) -> Path | None:
        try:
            found = library("huggingface_hub").try_to_load_from_cache(self.name, file, revision=self.revision)
        except ValueError:  # no name that the Hub allows
            return None
        return Path(found) if isinstance(found, str) else None

    def _require_on_hub(self) -> None:
        """One request with no retries, where the libraries would try for a minute and then say little."""
        named = f"{self.key}={self.name}"
        if is_gone(self.name):
            raise UserError(f"{named} is not a folder. If a saved run's model has moved, add {self.key}=NEW_FOLDER.")
        hub = library("huggingface_hub")
        try:
            hub.HfApi().model_info(self.name, revision=self.revision, timeout=10)
        except hub.errors.RevisionNotFoundError as error:
            raise UserError(f"{named} has no revision {self.revision}.") from error
        except (hub.errors.HFValidationError, hub.errors.HfHubHTTPError) as error:
            raise UserError(
                f"{named} is neither a folder nor a model that the Hugging Face Hub will give you. Check its spelling. "
                "A private or gated model needs `hf auth login`."
            ) from error
        except Exception as error:
            raise UserError(
                f"{named} is not in the cache, and the Hugging Face Hub cannot be reached. Run `lcx prepare` where "
                "there is a network, or give a folder."
            ) from error

    def _explain(self, error: Exception) -> str:
        if "trust_remote_code" in str(error):
            return "it brings code of its own. If you trust that, set model.trust_remote_code=true."
        if Path(self.name, "checkpoints", "best.ckpt").is_file():
            return "it is a run of lcx. Write its model to a folder with `lcx export`, and give that."
        return first_line(error)


def _fetch_configs(name: str, revision: str | None, local_files_only: bool = False) -> None:
    patterns = ["config.json", "adapter_config.json", "tokenizer_config.json"]
    library("huggingface_hub").snapshot_download(name, revision=revision, allow_patterns=patterns)


def _whole_tokenizer(name: str, **options: Any) -> Any:
    """From a config alone, as a cache may hold it, transformers makes a tokenizer that knows no token."""
    tokenizer = library("transformers").AutoTokenizer.from_pretrained(name, **options)
    if not (tokenizer.is_fast and set(tokenizer.encode("a", add_special_tokens=False)) - {*tokenizer.all_special_ids}):
        raise OSError("it has no tokenizer.json. Save its tokenizer beside it.")
    return tokenizer
