import json
import os
import random
import re
import shutil
import subprocess
from html.parser import HTMLParser
from itertools import combinations
from pathlib import Path

import jsonschema
import pytest
from markdown_it import MarkdownIt
from sample_repo import COMMAND, RAISE, UNIT

from evalgap_server.reports.as_json import schema
from evalgap_server.reports.html.layout import BOX_HEIGHT, LABEL_HEIGHT, lay_out

FORMATS = ("text", "json", "sarif", "github", "markdown", "html")
SCHEMA = Path(__file__).parents[2] / "docs/report.schema.json"

HOSTILE = (
    "<img src=x onerror=alert(1)>`</pre>``[a](http://x.test) @team |\\|\x1b[2J\n::error::x ##[error]\u202e"
)


@pytest.fixture
def hostile(repo):
    escapes = HOSTILE.encode("unicode_escape").decode()
    repo.edit("shop/tools.py", "@tool\ndef delete", f'@tool("{escapes}")\ndef delete')
    repo.edit("shop/tools.py", 'positive")', f'{escapes}")  # {HOSTILE.replace(chr(10), " ")}')
    name = "##[error],x.py" if os.name == "nt" else "::error::<b>,x\n::warning::y.py"
    repo.write({name: b"\xff"})
    repo.ok("feedback", RAISE, "valid_later", "--note", HOSTILE)
    return repo


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [value for key, value in self.attributes if key == name]


def test_the_published_schema_is_current_and_fits(repo):
    assert SCHEMA.read_text() == schema(), "Write `as_json.schema()` to docs/report.schema.json."
    repo.commit()
    repo.ok("feedback", RAISE, "not_relevant", "--feedback-reason", "other")
    repo.edit("shop/agent.py", "[refund, ", "[")
    repo.write({"tests/test_tools.py": b"\xff"})
    report = json.loads(repo.run("scan", "--json", "--baseline", "HEAD", "--fail-on", "low").out)
    assert report["problems"] and report["baseline"]["changes"] and report["baseline"]["tool_changes"]
    jsonschema.validate(report, json.loads(schema()))


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.slow
def test_the_same_tree_gives_the_same_bytes(repo, form):
    def scan(root, seed):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output([*COMMAND, "scan", root, "--format", form], env=environment)

    copy = shutil.copytree(repo.root, repo.root.parent / "elsewhere")
    repo.ok("scan")
    assert scan(repo.root, "1") == scan(copy, "2")


def test_the_digest_follows_the_inputs(repo):
    def digest(*arguments):
        return repo.json("scan", *arguments)["inputs_digest"]

    digests = [digest(), digest("--exclude", "docs/**")]
    assert digests[0] == digest() and digests[0] in repo.ok("scan", "--format", "markdown")
    repo.edit("tests/test_tools.py", "a1", "a2")
    digests.append(digest())
    repo.ok("feedback", RAISE, "add_eval")
    assert len({*digests, digest()}) == 4


def test_sarif_has_stable_fingerprints_and_no_hidden_finding(repo):
    def results():
        (run,) = json.loads(repo.ok("scan", "--format", "sarif"))["runs"]
        rules = run["tool"]["driver"]["rules"]
        assert all(rules[each["ruleIndex"]]["id"] == each["ruleId"] for each in run["results"])
        return {each["partialFingerprints"]["evalgapFinding/v1"]: each for each in run["results"]}

    before = results()
    repo.edit("shop/tools.py", "import os", "import os\n")
    assert results().keys() == before.keys() and len(before) == 2
    repo.ok("feedback", "shop/tools.py:16", "suppressed")
    repo.edit("shop/tools.py", "        raise V", "        # evalgap: ignore legacy\n        raise V")
    assert results() == {}


def test_annotations_are_the_worst_ten_of_a_level_and_the_log_has_the_rest(repo):
    tool = '\n\n@tool\ndef city_{0}(name: str) -> str:\n    """Say it."""\n    return "{0}"\n'
    repo.write({"shop/a.py": "from langchain_core.tools import tool" + "".join(map(tool.format, range(11)))})
    repo.ok("feedback", UNIT, "valid_later")
    lines = repo.run("scan", "--format", "github", "--fail-on", "low").out.splitlines()
    commands = [line for line in lines if line.startswith("::")]
    assert len(commands) == 10 and all(line.startswith("::error ") for line in commands)
    assert "delete_invoice" in commands[0] and commands[-1].endswith("lists 3 more errors.")
    assert sum(line.startswith("Not annotated: error at shop/a.py:") for line in lines) == 3


def test_a_file_that_stops_the_gate_is_its_first_error(repo):
    repo.write({"z.py": b"\xff"})
    assert repo.run("scan", "--format", "github", "--fail-on", "low").out.startswith("::error file=z.py,")


def test_an_unconfirmed_gap_is_quieter_unless_it_fails_the_gate(repo):
    test = "import rig\nfrom shop.tools import delete_invoice\ndef test_it():\n"
    repo.write({"tests/test_more.py": test + "    assert rig.run(delete_invoice)\n"})
    (run,) = json.loads(repo.ok("scan", "--format", "sarif"))["runs"]
    (result,) = (each for each in run["results"] if "doubt" in each["properties"])
    assert (result["level"], result["properties"]["severity"]) == ("warning", "high")
    for gate, level in [((), "warning"), (("--fail-on", "high"), "error")]:
        lines = repo.run("scan", "--format", "github", *gate).out.splitlines()
        (line,) = (each for each in lines if "(unconfirmed)::" in each)
        assert line.startswith(f"::{level} ")
        assert all(sentence in line for sentence in result["properties"]["doubt"].values())


@pytest.mark.parametrize("command", ["scan", "findings", "behaviors", "doctor", f"explain {RAISE}", "review"])
def test_repository_text_cannot_steer_a_terminal_or_a_ci_log(hostile, command):
    out = hostile.ok(*command.split(), typed="k\nk\n")
    assert not re.search(r"[\x1b\u202e]|##\[|^\s*::", out, re.MULTILINE)


def test_annotations_are_one_command_for_each_finding(hostile):
    lines = hostile.ok("scan", "--format", "github").splitlines()
    commands = [line for line in lines if line.lstrip().startswith("::")]
    assert len(commands) == 3
    assert all(re.match(r"::\w+ file=[^:,]+,line=\d+,title=[^:,]+::", line) for line in commands)


def test_repository_text_stays_text_in_markdown(hostile):
    page = Page(MarkdownIt("commonmark").enable("table").render(hostile.ok("scan", "--format", "markdown")))
    assert not page.tags & {"a", "img", "b", "em", "pre"}
    assert "<img src=x onerror=alert(1)>" in page.text


def test_the_map_is_offline_and_inert_and_its_links_lead_somewhere(hostile):
    text = hostile.ok("scan", "--format", "html")
    page = Page(text)
    assert not page.tags & {"img", "link", "iframe"} and not page.values("src") and text.count("<script") == 1
    assert "::error" not in text and "##[" not in text
    assert "<img src=x onerror=alert(1)>" in page.text and "def test_refund" in page.text
    ids = [f"#{each}" for each in page.values("id")]
    assert len(ids) == len(set(ids)) and set(page.values("href")) <= {"#closed", *ids}


def test_the_commands_on_the_map_run(repo):
    repo.edit("shop/agent.py", "tools=", 'system_prompt="Be kind.", tools=')
    repo.commit()
    repo.edit("shop/agent.py", "kind", "brief")
    commands = re.findall(
        "<kbd>evalgap (.*?)</kbd>", repo.ok("scan", "--format", "html", "--baseline", "HEAD")
    )
    assert any("--baseline" in each for each in commands) and any("suggest" in each for each in commands)
    for each in commands:
        repo.ok(*each.split())


@pytest.mark.parametrize("form", ["text", "markdown", "github"])
def test_no_coverage_percentage(repo, form):
    assert not re.search(r"\d%(?!0A)", repo.ok("scan", "--format", form))


@pytest.mark.parametrize("seed", range(30))
def test_no_box_or_label_of_the_layout_overlaps_another_or_an_edges_lane(seed):
    chance = random.Random(seed)
    boxes = {str(n): chance.randint(80, 200) for n in range(chance.randint(1, 12))}
    labels = {tuple(chance.choices([*boxes], k=2)): chance.choice([0, 40, 250]) for _ in range(20)}
    layout = lay_out(boxes, labels)
    sizes = {name: (width, BOX_HEIGHT) for name, width in boxes.items()}
    sizes |= {link: (width, LABEL_HEIGHT) for link, width in labels.items() if width}
    frames = {
        key: (x, x + sizes[key][0], y, y + sizes[key][1])
        for key, (x, y) in layout.corners.items()
        if key in sizes
    }
    assert all(0 <= x0 < x1 <= layout.width and y1 <= layout.height for x0, x1, _, y1 in frames.values())
    assert all(a[2] != b[2] or a[1] < b[0] or b[1] < a[0] for a, b in combinations(frames.values(), 2))
    for (source, target), width in labels.items():
        touched = [
            key
            for x, y in layout.routes[source, target]
            for key, (x0, x1, y0, y1) in frames.items()
            if x0 <= x <= x1 and y0 <= y <= y1
        ]
        assert touched == [source, *[(source, target)] * 2 * bool(width), target]
