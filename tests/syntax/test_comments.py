import pytest

from evalgap.syntax.comments import without_comments


@pytest.mark.parametrize(
    ("code", "left"),
    [
        ("a = 1  # it's one\nb = 'two'  # \"", "a = 1  \nb = 'two'  "),
        ("# first\n# second\na", "\n\na"),
        ("a = ' # kept' # gone", "a = ' # kept' "),
        ('a = """\n# kept \\""" # kept\n""" # gone', 'a = """\n# kept \\""" # kept\n""" '),
        ('f"{colours["#"]}" + last', 'f"{colours["#"]}" + last'),
        ("a = 'unclosed\nb # gone", "a = 'unclosed\nb "),
    ],
)
def test_comments_go_and_strings_and_lines_stay(code, left):
    assert without_comments(code) == left
