import re
from pathlib import Path

from evalgap.model import Code


def test_each_code_has_its_section_with_its_meaning_and_owasp_ids():
    page = (Path(__file__).parents[2] / "docs" / "codes.md").read_text(encoding="utf-8")
    sections = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", page, re.MULTILINE))
    assert list(sections) == list(Code)
    for code in Code:
        assert [each for each in (code.meaning, *code.owasp) if each not in sections[code]] == []
