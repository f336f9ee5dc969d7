"""Holds the interpreter of regular expressions against `re`."""

import random
import re

import pytest

from evalgap.interpreter.values import regex

PIECES = ["a", "b", "A", ".", r"\s", r"\w", "[ab]", "[^a]", r"\b", "^", "$", "\n"]
REPEATS = ["", "", "", "*", "+", "?", "*?", "+?", "{2}", "{1,2}"]


def random_pattern(rng, depth=2):
    parts = []
    for _ in range(rng.randint(1, 3)):
        if depth and rng.random() < 0.35:
            inner = "|".join(random_pattern(rng, depth - 1) for _ in range(rng.randint(1, 2)))
            parts.append(f"({rng.choice(['', '', '?:', '?=', '?!', '?i:'])}{inner}){rng.choice(REPEATS)}")
        else:
            piece = rng.choice(PIECES)
            parts.append(piece + (rng.choice(REPEATS) if piece not in (r"\b", "^", "$") else ""))
    return "".join(parts)


@pytest.mark.parametrize("how", ["match", "fullmatch", "search", "finditer"])
def test_agrees_with_re(how):
    rng, decided = random.Random(how), 0
    for _ in range(500):
        pattern, flags = random_pattern(rng), rng.choice([0, re.I, re.M | re.S])
        text = "".join(rng.choices("aabbA \n", k=rng.randint(0, 8)))
        if (found := regex.find(pattern, int(flags), text, how)) is not None:
            decided += 1
            result = getattr(re, how)(pattern, text, flags)
            matches = result if how == "finditer" else filter(None, [result])
            expected = [{i: span for i, span in enumerate(each.regs) if span[0] >= 0} for each in matches]
            assert list(found) == expected, (pattern, flags, text)
    assert decided > 350


@pytest.mark.parametrize(
    "pattern", ["(a+)+$", "(a|aa)*c", "a*a*a*a*a*a*a*a*c", "(", r"(a)\1", "(?:){99999999}"]
)
def test_gives_up_on_what_is_costly_or_malformed(pattern):
    assert regex.find(pattern, 0, "a" * 80 + "b", "search") is None
