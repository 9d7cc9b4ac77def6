"""Whether chosen components run together, judged from what they declare."""

from collections.abc import Collection, Mapping
from itertools import product

from lcx.config.catalog import BUILT_IN, GROUPS, About, Catalog, read_node
from lcx.core.errors import suggest

METHODS = ("attention", "memory", "parallel")


def offered(abouts: Collection[About]) -> set[str]:
    offers = {offer for about in abouts for offer in about.offers}
    return offers - {"gradient"} if any(about.frozen for about in abouts) else offers


def needed(task: About, model: About) -> set[str]:
    """The capabilities that decide what a component with several roles is."""
    return {*task.needs, *model.needs}


def unmet_needs(about: About, chosen: Mapping[str, About]) -> list[str]:
    return [need for need in about.needs if need not in offered(chosen.values())]


def refusal(choices: Mapping[str, str], catalog: Catalog, chosen: Mapping[str, About]) -> str | None:
    """Why the combination cannot run, with choices that would let it. None if it can."""
    for group, about in chosen.items():
        for need in unmet_needs(about, chosen):
            lacking = []
            remedies = []
            if any(need in other.offers for other in chosen.values()):  # and yet it is unmet
                lacking.append("a model that is frozen, by the task or by model.frozen")
            for other in () if lacking else GROUPS:
                providers = {name: item for name, item in catalog.describe(other).items() if need in item.offers}
                lacking += [f"{other}={choices[other]}"] if providers and other in choices else []
                remedies += [f"{other}={name}" for name, item in providers.items() if _runs({**chosen, other: item})]
            instead = catalog.describe(group).items()
            remedies += [f"{group}={name}" for name, item in instead if _runs({**chosen, group: item})]
            return (
                f"{group}={choices[group]} cannot run with {' and '.join(lacking) or 'these choices'}: "
                f"{about.needs[need]}, and nothing chosen offers `{need}`."
                + (f"\nIt runs with {', '.join(remedies)}." if remedies else "")
            )
    return None


def serving(task: str, group: str, catalog: Catalog) -> list[str]:
    """The models, or the sources, that may run in a task. One that does not say what it offers may run in any."""
    needs = set(catalog.describe("task").get(task, About()).needs)
    described = catalog.describe(group)
    is_left_to_models = not any(needs & set(about.offers) for about in described.values())
    if group == "data" and is_left_to_models:  # as in task=robustness, whose models say what data they need
        models = catalog.describe("model").values()
        needs |= {need for model in models if needs & set(model.offers) for need in model.needs}
    own = catalog.files(group).keys() - catalog.files(group, [BUILT_IN]).keys()
    return [
        name for name, about in described.items() if needs & set(about.offers) or (name in own and not about.offers)
    ]


def misspelling(about: About, chosen: Collection[About], catalog: Catalog) -> str | None:
    """A complaint about a capability that `about` offers and nothing knows, or needs and nothing offers."""
    everything = [*chosen, *(each for group in GROUPS for each in catalog.describe(group).values())]
    built_in = (
        About.of(group, name, read_node(group, path))
        for group in GROUPS
        for name, path in catalog.files(group, [BUILT_IN]).items()
    )
    known = {need for each in everything for need in each.needs} | {offer for each in built_in for offer in each.offers}
    for offer in about.offers:
        if offer not in known:
            return f"offers `{offer}`, which no component needs. {suggest(str(offer), sorted(known))} Or remove it."
    offers = {offer for each in everything for offer in each.offers}
    for need in about.needs:
        if need not in offers:
            return f"needs `{need}`, which no component offers. {suggest(str(need), sorted(offers))}"
    return None


def _runs(chosen: Mapping[str, About]) -> bool:
    return offered(chosen.values()).issuperset(need for about in chosen.values() for need in about.needs)


def matrix(catalog: Catalog) -> dict[tuple[str, str], dict[str, dict[str, bool]]]:
    """For each task and each model that serves it, whether each choice in the groups of `METHODS` can run."""
    tasks, sources, models = (catalog.describe(group) for group in ("task", "data", "model"))
    methods = {group: catalog.describe(group) for group in METHODS}
    table = {}
    for (task_name, task), (model_name, model) in product(tasks.items(), models.items()):
        bases = [{"task": task, "model": model, "data": data} for data in sources.values()]
        bases = [base for base in bases if not unmet_needs(task, base)]
        bases += [base | {"attention": mixer} for base in bases for mixer in methods["attention"].values()]
        if bases := [*filter(_runs, bases)]:
            table[task_name, model_name] = {
                group: {name: any(_runs(base | {group: about}) for base in bases) for name, about in choices.items()}
                for group, choices in methods.items()
            }
    return table


def in_words(row: Mapping[str, bool]) -> str:
    """The choices that run, from a row of the matrix."""
    running, refused = ([name for name in row if row[name] == runs] for runs in (True, False))
    if 0 < len(refused) < min(3, len(running) - 1):
        return f"all but {' and '.join(refused)}"
    return ", ".join(running) or "none" if refused else "all"
