"""Small repositories, and seeded ways to spoil one file of each."""

import ast
import copy
import keyword
import re
import warnings
from pathlib import Path

from evalgap.files import FolderEntry

TESTS = Path(__file__).parents[1]
BLOCK = re.compile(r"^```\w* +(\S+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

ODD_VALUES = [
    *("None", "0", "-1", "1.5", "True", "''", "'x'", "b'x'", "...", "1j", "1e999", "'\\ud800'", "'\\0'"),
    *("[]", "[[]]", "[None]", "()", "(1, [])", "{}", "{1: 2}", "{'a': []}", "{1, 2}", "[*odd]", "{**odd}"),
    *("odd", "odd()", "odd.a", "f'{odd}'", "f'a{odd}b'", "(lambda: 0)", "(lambda *a, **k: a)", "object()"),
    *("dict", "len", "('a' if odd else [])", "(None if odd else 'a')", "[each for each in odd]"),
]
ODD_DATA = ["null", "0", "-1.5", "true", '""', '"\\ud800"', "[]", "[[]]", "[null]", "{}", '{"a": {}}', "[{}]"]
SLIPS = [*"()[]{}:,.=*@#'\"\\\t\r\n\0 -&!|", "\u2028", "\ufeff", "😀", "def ", "async ", "await ", "not "]
KEYWORDS = [
    *("name", "tools", "model", "handoffs", "agents", "tasks", "sub_agents", "members", "description"),
    *("middleware", "toolsets", "func", "cases", "inputs", "evaluators", "expected_output", "side_effect"),
    *("return_value", "match", "params", "autouse", "key", "default", "config"),
]
SAMPLES = {
    "str": ["'a {} b'", "f'a{odd}b'"],
    "list": ["[]", "[1, 'a']", "[*odd]"],
    "set": ["{1}", "{*odd}"],
    "dict": ["{}", "{'a': 1}", "{**odd}"],
}
DATA_VALUE = re.compile(r'"[^"\n]*"|\[[^\[\]\n]*\]|\{[^{}\n]*\}|(?<=[:-] )[^\n]+|[\w.]+')


class Memory:
    """A `files.Source` that holds its files."""

    root = Path("memory")

    def __init__(self, files):
        self.files = {path: text.encode(errors="replace") for path, text in files.items()}

    def tracked(self, folder):
        return frozenset()

    def entries(self, folder):
        prefix = f"{folder}/" if folder else ""
        below = (path.removeprefix(prefix).partition("/") for path in self.files if path.startswith(prefix))
        return sorted({FolderEntry(name, bool(slash)) for name, slash, _ in below})

    def read(self, path, limit=-1):
        if path not in self.files:
            raise FileNotFoundError(2, "no such file")
        return self.files[path] if limit < 0 else self.files[path][:limit]

    def stamp(self, path):
        return self.files.get(path)


def repositories():
    """The fixtures and the Markdown cases, by name."""
    found = {}
    fixtures = TESTS.parent / "fixtures"
    for marker in sorted([*fixtures.glob("*/pyproject.toml"), *fixtures.glob("frameworks/*/app.py")]):
        root = marker.parent
        paths = [each for each in root.rglob("*") if each.suffix in (".py", ".toml", ".yaml", ".jsonl")]
        found[root.relative_to(fixtures).as_posix()] = {
            path.relative_to(root).as_posix(): path.read_text(encoding="utf-8")
            for path in sorted(paths)
            if ".evalgap" not in path.parts
        }
    for page in sorted((TESTS / "cases").rglob("*.md")):
        text = re.sub(r" *#: .*", "", page.read_text(encoding="utf-8"))
        shared, *sections = re.split(r"^## ", text, flags=re.MULTILINE)
        for section in sections:
            found[f"{page.stem}: {section.splitlines()[0]}"] = dict(BLOCK.findall(f"{shared}\n{section}"))
    return found


def mutant(files, random):
    """The path of one of the files, and a spoilt text for it."""
    (path,) = random.choices(list(files), [len(text) + 1 for text in files.values()])
    text = files[path]
    for _ in range(random.randint(1, 3)):
        keeps_syntax = _other_code if path.endswith(".py") else _other_data
        text = random.choices([keeps_syntax, _slip, _prefix], [18, 1, 1])[0](text, random)
    return path, text


def _prefix(text, random):
    return text[: random.randint(0, len(text))]


def _slip(text, random):
    at = random.randint(0, len(text))
    return text[:at] + random.choice(["", *SLIPS]) + text[at + random.choice([0, 1, 5, 40]) :]


def _other_data(text, random):
    match = DATA_VALUE.search(text, random.randint(0, len(text)))
    return text[: match.start()] + random.choice(ODD_DATA) + text[match.end() :] if match else text


def _other_code(text, random):
    """Swaps an expression for one of another type, or drops an argument, an item or a statement."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return text
    slots = [
        (parent, name, index, child)
        for parent in ast.walk(tree)
        if not isinstance(parent, ast.JoinedStr | ast.pattern)
        for name, value in ast.iter_fields(parent)
        for index, child in (enumerate(value) if isinstance(value, list) else [(None, value)])
        if isinstance(child, ast.expr | ast.stmt | ast.keyword | ast.arg)
        and name != "format_spec"
        and not isinstance(getattr(child, "ctx", None), ast.Store | ast.Del)
    ]
    if not slots:
        return text
    parent, name, index, child = random.choice(slots)
    if index is not None and (not isinstance(child, ast.expr) or random.random() < 0.2):
        del getattr(parent, name)[index]
        if name == "body" and not parent.body:
            parent.body.append(ast.Pass())
    elif isinstance(child, ast.expr):
        new = _in_place_of(child, [each for *_, each in slots if isinstance(each, ast.expr)], random)
        if index is None:
            setattr(parent, name, new)
        else:
            getattr(parent, name)[index] = new
    try:
        return f"{ast.unparse(tree)}\n"
    except (ValueError, IndexError):
        return text


def _in_place_of(old, others, random):
    odd = ast.parse(random.choice(ODD_VALUES), mode="eval").body
    neighbour = copy.deepcopy(random.choice(others))
    either = ast.IfExp(ast.Name("odd"), old, random.choice([odd, neighbour]))
    return random.choices([odd, neighbour, either, ast.List([old])], [5, 3, 2, 1])[0]


def keywords_of(model):
    """The names that a model's own code spells, among which are the keywords that it reads."""
    code = getattr(getattr(model, "model", model), "__code__", None)
    words = [each for each in getattr(code, "co_consts", ()) if isinstance(each, str)]
    return [each for each in words if each.isidentifier() and not keyword.iskeyword(each)]


def members_of(cls):
    if not hasattr(cls, "statics"):
        return {}
    return members_of(cls.base) | cls.methods | cls.properties | cls.statics


def odd_calls(library, names, random):
    """Code that calls one package's modelled names, and the methods of what they return."""
    package = random.choice(names).partition(":")[0]
    own = [name for name in names if name.partition(":")[0] == package]
    lines = [f"import {package} as library", "def tool(a, b=1):\n    return a", "class Own: pass"]
    values = ["tool", "[tool]", "{'a': tool}", "Own", "Own()", "'name'", "'name'"]

    def call(callee, model=None):
        def value():
            return random.choice(random.choice([ODD_VALUES, values]))

        arguments = [value() for _ in range(random.choice([0, 1, 1, 2, 2, 3]))]
        keywords = random.choices(
            random.choice([keywords_of(model) or KEYWORDS, KEYWORDS]), k=random.choice([0, 0, 1, 4])
        )
        arguments += [f"{name}={value()}" for name in dict.fromkeys(keywords)]
        arguments = [f"*{each}" if random.random() < 0.05 and "=" not in each else each for each in arguments]
        name, made = f"v{len(lines)}", f"{callee}({', '.join(arguments)})"
        use = random.choice(
            ["", "", "", f"{name}(tool)", f"with {name}: pass", f"list({name})", f"await {name}"]
        )
        lines.append(f"{name} = {made}\n{use}")
        values.append(name)
        return name

    for name in random.choices(own, k=3):
        members = members_of(library.names[name])
        made = call(f"library.{name.partition(':')[2]}", members.get("__init__", library.names[name]))
        for member in random.choices(list(members), k=4) if members else ():
            call(f"{made}.{member}", members[member])
    kind, sample = random.choice(list(SAMPLES.items()))
    call(f"{random.choice(sample)}.{random.choice(list(library.methods[kind]))}")
    return "\n".join([*lines, "tools = []\n"])
