"""The former name of `PromptFormat`, which the traces' data source still imports."""

from lcx.generation.prompt_format import PromptFormat

Voice = PromptFormat
