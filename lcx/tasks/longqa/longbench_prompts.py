"""Prompts for LongBench's tasks. Each asks for what the benchmark's own does, in its language and in our words."""


def _question_on(subject: str, manner: str) -> str:
    """The instruction stands on both sides of the context, so that either end of a long prompt holds it."""
    return (
        f"A question follows {subject} below. {manner}\n\n{{context}}\n\n"
        f"Use {subject} above for this question. {manner}\n\nQuestion: {{input}}\nAnswer:"
    )


def _summary_of(subject: str) -> str:
    return (
        f"Sum up {subject} below in about a page.\n\n{{context}}\n\nSum up {subject} above in about a page.\n\nSummary:"
    )


ANSWER_ALONE = "Reply with the answer alone."

STORY = _question_on("the novel or screenplay", "Reply as briefly as possible, ideally in one phrase, with no reasons.")
PAPER = _question_on(
    "the research paper",
    "Reply as briefly as possible, ideally in one phrase or sentence, with no reasons. Where the question calls for "
    'it, reply "yes" or "no". Where the paper does not hold the answer, reply "unanswerable".',
)
TEXT = _question_on("the text", ANSWER_ALONE)
PASSAGES = _question_on("the passages", ANSWER_ALONE)
MEETING = _question_on("the record of a meeting", "It may be a request. Reply in a sentence or several.")
REPORT = _summary_of("the government report")
NEWS = _summary_of("all of the news articles")

QUESTION_TYPES = "Name the type of the last question, as the examples do.\n\n{context}\n{input}"
TRIVIA = f"Answer the last question from its passage, as the examples do. {ANSWER_ALONE}\n\n{{context}}\n\n{{input}}"
DIALOGUES = "Sum up the last dialogue in a few brief sentences, as the examples do.\n\n{context}\n\n{input}"

COUNT = (
    "Some of the Wikipedia paragraphs below may stand more than once. Count the different ones.\n\n{context}\n\n"
    "How many different paragraphs are there, with repeats counted once? Reply with the number alone.\n\nAnswer:"
)
MATCH = (
    "Numbered Wikipedia paragraphs follow, and then a summary of one of them. Find that one.\n\n{context}\n\n"
    'Summary: {input}\n\nWhich paragraph does it sum up? Reply in the form "Paragraph 4".\n\nAnswer:'
)
CODE = "Continue this code.\n{context}{input}The line that comes next:\n"

# Chinese is written with full-width punctuation.
# ruff: noqa: RUF001
CHINESE_TEXT = (
    "下文之后有一个问题，请用中文简要作答。\n\n{context}\n\n依据上文作答，只写答案本身。\n\n问题：{input}\n答案："
)
CHINESE_ARTICLES = "下列文章之后有一个问题。\n\n{context}\n\n请依据这些文章作答。\n\n问题：{input}\n答案："
CHINESE_MEETING = "请用一段话概括下面这次会议的内容。\n\n{context}\n\n会议概要："
CHINESE_NEWS_TYPES = "仿照示例，写出最后一条新闻所属的类别。\n\n{context}\n{input}"
CHINESE_MATCH = (
    "下面是一组带编号的段落，随后是其中一段的摘要。请找出那一段。\n\n{context}\n\n"
    '摘要：{input}\n\n它概括的是哪一段？请按"段落4"的形式作答。\n\n答案：'
)
