"""Compares KVzip's and SnapKV's scores with those of NVIDIA's kvpress, on SmolLM2-135M.

kvpress needs an older transformers than lcx, so it runs in an environment of its own:

python -m venv peer && peer/bin/pip install kvpress
peer/bin/python tools/compare_kvpress.py record scores.pt
python tools/compare_kvpress.py compare scores.pt
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

NAME, LENGTH, CHUNK, KEEP = "HuggingFaceTB/SmolLM2-135M-Instruct", 600, 400, 0.3


def record(model: Any, tokenizer: Any, file: Path) -> None:
    from kvpress import KVzipPress, SnapKVPress

    turn = {"role": "user", "content": "\0"}
    header = tokenizer.encode(tokenizer.apply_chat_template([turn], tokenize=False).partition("\0")[0])
    tokens = torch.tensor([*header, *tokenizer.encode(topics["types"][: 8 * LENGTH])][:LENGTH])
    saved: dict[str, Any] = {"tokens": tokens, "protected": len(header), "snapkv": []}

    class Zip(KVzipPress):
        def prepare(self, *arguments: Any) -> Any:
            pairs = super().prepare(*arguments)
            saved["instructions"] = [whole[0, : -chunk.shape[1]] for chunk, whole in pairs]
            return pairs

        def compress_post(self, model: Any) -> None:
            saved["kvzip"] = self.score_val[:, 0, :, len(header) :]

    class Snap(SnapKVPress):
        def score(self, *arguments: Any) -> Tensor:
            saved["snapkv"].append((scores := super().score(*arguments))[0, :, : -self.window_size])
            return scores

    for press in (Zip(1 - KEEP, n_sink=len(header), chunk_size=CHUNK), Snap(1 - KEEP)):
        with press(model):
            model(input_ids=tokens[None], past_key_values=DynamicCache())
    torch.save(saved, file)


def compare(model: Any, tokenizer: Any, file: Path) -> None:
    from lcx.generation.prompt_format import PromptFormat
    from lcx.memory import KVzip, SnapKV
    from lcx.memory.kvzip import score_chunk
    from lcx.models.pretrained.routed import Routed

    saved, snapkv = torch.load(file), SnapKV(window=64, neighbours=2, pooling="mean")
    prompt_format, kvzip = PromptFormat.of(tokenizer, chat=True), KVzip(keep=KEEP, chunk=CHUNK)
    read = snapkv.prefill(
        Routed(model), saved["tokens"], room=0, protected=saved["protected"], prompt_format=prompt_format
    )
    chunks = (slice(start, min(start + CHUNK, LENGTH)) for start in range(read.protected, LENGTH, CHUNK))
    by_chunk = [torch.stack(score_chunk(read, *pair)) for pair in zip(saved["instructions"], chunks, strict=True)]
    for name, ours, theirs in (
        ("KVzip, with kvpress's instruction", torch.cat(by_chunk, 2), saved["kvzip"]),
        ("KVzip, with lcx's", torch.stack(kvzip.analyse(read))[..., read.protected :], saved["kvzip"]),
        ("SnapKV, with kvpress's options", torch.stack(snapkv.analyse(read))[..., :-64], torch.stack(saved["snapkv"])),
    ):
        shared = kvzip.survivors(ours)[kvzip.survivors(theirs)].float().mean()
        print(f"{name}: scores differ by up to {(ours - theirs).abs().max():.1e}; the best 30% share {shared:.2%}")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["record", "compare"])
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32),
        AutoTokenizer.from_pretrained(NAME),
    )
    (record if arguments.step == "record" else compare)(model, tokenizer, arguments.file)


if __name__ == "__main__":
    main()
