"""Shows source, with the lines around what matters. Whatever is left out is marked."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from textwrap import dedent

from evalgap.model import Span, Status
from evalgap_server.project import Project
from evalgap_server.reports.html.markup import Markup, tag
from evalgap_server.wording import count

_LONGEST_LINE = 1000
_LINES_BEFORE = 6
_LINES_AFTER = 2
_LINES_OF_A_STATEMENT = 12


def listing(
    project: Project, whole: Span, opening: int, focus: Iterable[Span], statuses: Mapping[int, Status]
) -> Markup:
    """The first lines of a span, and those around each statement in focus. `statuses` colour lines."""
    wanted = set(range(whole.line, whole.line + opening))
    for each in focus:
        last = min(each.end_line, each.line + _LINES_OF_A_STATEMENT) + _LINES_AFTER
        wanted.update(range(each.line - _LINES_BEFORE, last + 1))
    lines = dict(project.excerpt(whole, whole.end_line - whole.line + 1))
    kept = [number for number in lines if number in wanted]
    texts = dict(zip(kept, dedent("\n".join(lines[each] for each in kept)).split("\n"), strict=False))

    def rows() -> Iterator[Markup]:
        for is_kept, numbers in groupby(lines, key=texts.__contains__):
            if is_kept:
                yield from (_row(each, texts[each], statuses.get(each)) for each in numbers)
            else:
                yield tag("span", tag("i", "\u22ef"), _cut(len(list(numbers)), "line"))

    return tag("pre", *rows())


def _row(number: int, text: str, status: Status | None) -> Markup:
    rest = _cut(len(text) - _LONGEST_LINE, "character") if len(text) > _LONGEST_LINE else None
    return tag("span", tag("i", number), tag("span", text[:_LONGEST_LINE], rest), class_=status)


def _cut(number: int, noun: str) -> Markup:
    return tag("em", f"{count(number, noun)} left out")
