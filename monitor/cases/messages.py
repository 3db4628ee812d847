"""What a notification says. Titles hold no user's text, since some services read marks in them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple

from monitor.cases.filing import SEVERITIES
from monitor.ops.terminal import printable

LINES_IN_A_DIGEST = 5


class News(NamedTuple):
    """A case that opened, or grew more severe."""

    entry: int  # in the log
    case: str
    opened: bool
    severity: int
    priority: float
    lead: Callable[[], tuple[date, str]]  # reads its leading alert's day and sentence, which gives only the time


class Message(NamedTuple):
    title: str
    body: str


def single(news: News, link: str) -> Message:
    severity = SEVERITIES[news.severity]
    title = (
        f"New case {news.case}: {severity} severity" if news.opened else f"Case {news.case} rose to {severity} severity"
    )
    return Message(title, _told(news, link))


def digest(news: Sequence[News], link: str) -> Message:
    ranked = sorted(news, key=lambda each: (each.severity, each.priority), reverse=True)
    counts = ", ".join(f"{n:,} {SEVERITIES[rank]}" for rank, n in Counter(each.severity for each in ranked).items())
    shown, left = ranked[:LINES_IN_A_DIGEST], len(ranked) - LINES_IN_A_DIGEST
    # The queue's link comes first, as some services cut a long message short.
    parts = [f"The queue: {link}/#cases", *(f"{SEVERITIES[n.severity].capitalize()}, {_told(n, link)}" for n in shown)]
    parts += [f"And {left:,} more."] * (left > 0)
    return Message(f"{len(news):,} cases to look at: {counts}", "\n\n".join(parts))


def _told(news: News, link: str) -> str:
    """A name can neither begin a line of its own, nor call a whole channel."""
    day, sentence = news.lead()
    sentence = re.sub(r"@(?=(all|channel|everyone|here|room)\b|[!&]?\d+>)", "@\u200b", printable(sentence))
    return f"{day}. {sentence}\n{link}/#case/{news.case}"
