"""Generated sums of one step, which lie between what a model of 135M weights and one of 360M can do."""

from random import Random

COUNT = 4000
REQUEST = "Answer in one sentence that shows the calculation."
NAMES = ("Ada", "Ben", "Chen", "Dara", "Emil", "Farah", "Gus", "Hana", "Ivo", "June", "Kofi", "Lena")
THINGS = ("apples", "books", "coins", "eggs", "marbles", "pencils", "shells", "stamps", "stickers", "tickets")


def draw(number: int) -> tuple[str, str]:
    """A question and its answer."""
    random = Random(number)
    name, friend = random.sample(NAMES, 2)
    things = random.choice(THINGS)
    many = random.randint(11, 40)
    few = random.randint(2, 10)
    boxes = random.randint(2, 9)
    each = random.randint(2, 9)
    has = f"{name} has {many} {things}"
    problems = [
        (f"{has} and buys {few} more. How many {things} does {name} have now?", many + few),
        (f"{has} and loses {few}. How many {things} are left?", many - few),
        (f"{has} and {friend} has {few}. How many {things} do they have together?", many + few),
        (f"{has} and gives {few} to {friend}. How many {things} does {name} have now?", many - few),
        (f"{name} has {boxes} boxes with {each} {things} in each. How many {things} are there in all?", boxes * each),
        (f"{name} shares {boxes * each} {things} equally among {boxes} friends. How many does each get?", each),
    ]
    question, answer = random.choice(problems)
    return f"{question} {REQUEST}", str(answer)
