"""What a run has chosen, as files for other programs and as lines of its summary."""

import json
from collections.abc import Mapping
from dataclasses import asdict

import pandas as pd

from lcx.data.labelled.spec import LabelledSpec
from lcx.models.planted_order import PlantedOrder
from lcx.models.pretrained import Pretrained
from lcx.tasks.icl.fitted import CHEAP, Choice, Prompted
from lcx.tasks.icl.prompts import Prompter

NAMES = {
    "tfidf": "TF-IDF",
    "embedding": "sentence embeddings",
    "drawn": "the language model behind drawn demonstrations",
    "typical": "the language model behind typical demonstrations",
    "nearest": "the language model behind each text's nearest demonstrations",
    "averaged": "the language model's mean over several orders",
}


def prompt_tokens(prompted: Prompted, prompter: Prompter) -> int:
    """The tokens of the demonstrations before a query. Where each query has its own, those of a sample."""
    shown = [[each for block in blocks for each in block][: prompted.nearest or None] for blocks in prompted.prompts]
    return sum(len(prompter.start + prompter.encode(prompter.text(each))) for each in shown)


def prompt_files(
    choice: Choice, spec: LabelledSpec, prompter: Prompter, model: Pretrained | PlantedOrder, method: str
) -> dict[str, str]:
    """order.json and prompt.txt, of a run that has ordered one prompt."""
    assert choice.prompted is not None
    calibration = choice.prompted.calibration
    (blocks,) = choice.prompted.prompts
    prompt = prompter.text([each for block in blocks for each in block])
    described = {
        "model": model.name,
        "chat_template": model.chat_template,
        "method": method,
        "order": [at for block in choice.order for at in block],
        "demonstrations": [
            {"text": text, "label": spec.classes[label], "cluster": cluster}
            for cluster, block in enumerate(blocks)
            for text, label in block
        ],
        "before_query": prompter.template.before,
        "after_query": prompter.template.ask,
        "label_words": dict(zip(spec.classes, prompter.words, strict=True)),
        "label_offsets": dict(zip(spec.classes, calibration.offsets, strict=True)),
        "scale": calibration.scale,
        "prompt_tokens": prompter.start + prompter.encode(prompt),
    }
    return {"order.json": json.dumps(described, indent=2, ensure_ascii=False) + "\n", "prompt.txt": prompt}


def leaderboard(choice: Choice) -> str:
    """The candidates of `method=auto` as CSV, in the order in which they were tried."""
    board = pd.DataFrame(map(asdict, choice.trials))
    board = board.rename(columns={name: f"val_{name}" for name in ("texts", "accuracy", "log_loss")})
    weights = ", ".join(f"{weight:.3g}" for weight in choice.weights.values())
    return board.assign(weights=board.outcome.map({"chosen": weights})).to_csv(index=False, float_format="%.4f")


def notes(choice: Choice, metrics: Mapping[str, float]) -> list[str]:
    """The lines of the summary."""
    own = _of_selection(choice, metrics) if choice.trials else _of_prompt(choice, metrics)
    return [*own, *_of_baselines(metrics), *_verdict(choice, metrics)]


def _of_selection(choice: Choice, metrics: Mapping[str, float]) -> list[str]:
    members = [NAMES[name] for name in choice.weights]
    chosen = members[0] if len(members) == 1 else f"a weighted sum of {', '.join(members[:-1])} and {members[-1]}"
    lines = [
        f"Chosen, and used by predict: {chosen}.",
        f"It learned from {choice.counts['labels']:,} labelled texts, "
        f"and was chosen on {metrics['val/texts']:,.0f} other texts, the validation set.",
    ]
    of_prompts = [trial for trial in choice.trials if trial.candidate.rpartition(" ")[2] not in CHEAP]
    if choice.prompted is None and any(trial.texts for trial in of_prompts):
        lines.append("A cheap classifier wins: the language model added too little on validation, and is not used.")
    elif choice.prompted is None and of_prompts:
        lines.append(f"This is a cheap classifier. The language model was {of_prompts[0].outcome}.")
    if late := dict.fromkeys(each.candidate.rpartition(" ")[2] for each in of_prompts if "no time" in each.outcome):
        lines.append(f"trainer.max_time left no time for these prompts: {', '.join(late)}.")
    return lines


def _of_prompt(choice: Choice, metrics: Mapping[str, float]) -> list[str]:
    labels = choice.counts["labels"]
    shots = sum(map(len, choice.order))
    calibrating = len(choice.calibration_rows.texts)
    uses = [f"{shots} as demonstrations", f"{calibrating} to calibrate it" * bool(calibrating)]
    if labels > shots + calibrating:
        uses.append(f"{labels - shots - calibrating:,} more as probes")
    lines = [f"The prompt used {labels:,} labels: {', '.join(filter(None, uses))}."]
    if "test/uncalibrated_accuracy" in metrics:
        lines[0] += f" Without calibration it gets {metrics['test/uncalibrated_accuracy']:.1%}."
    return lines


def _of_baselines(metrics: Mapping[str, float]) -> list[str]:
    lines = []
    for name in CHEAP:
        if f"baseline/{name}" in metrics:
            line = f"With {NAMES[name]} alone: {metrics[f'baseline/{name}']:.1%}"
            line += f", from {metrics.get(f'cost/{name}_labels', metrics['cost/labels']):,.0f} labels"
            if f"cost/{name}_seconds" in metrics:
                line += f", fitted in {metrics[f'cost/{name}_seconds']:.1f} s"
            lines.append(f"{line}.")
    return lines


def _verdict(choice: Choice, metrics: Mapping[str, float]) -> list[str]:
    """Whether the run loses on the test to a cheap classifier alone."""
    accuracies = {name: metrics[f"baseline/{name}"] for name in CHEAP if f"baseline/{name}" in metrics}
    if not accuracies:
        return []
    best = max(accuracies, key=lambda name: accuracies[name])
    if (lead := accuracies[best] - metrics["test/accuracy"]) <= 0:
        return []
    noise = ", which is within the test's noise" * (accuracies[best] <= metrics["test/accuracy_high"])
    if choice.trials:
        return [f"On the test, {NAMES[best]} alone would have given {100 * lead:.1f} points more{noise}."]
    return [
        f"A cheap classifier wins: with {NAMES[best]}, the same labels give {100 * lead:.1f} points more{noise}. "
        "task.method=auto uses whichever is best."
    ]
