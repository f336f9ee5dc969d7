"""Hover, lens, outline and the quick fixes."""

import asyncio

import pytest
from lsprotocol import types
from scripted_editor import (
    EXAMPLE,
    GAPS,
    LIMIT,
    PROJECT,
    TEST_OF_ZERO,
    TESTS,
    TOOLS,
    ZERO,
    cli,
    scan,
    write_files,
)

from evalgap.review import DECISIONS_PATH, Classification, Reason, State

pytestmark = pytest.mark.asyncio
HINT = types.DiagnosticSeverity.Hint


async def preferred_fix(editor, needle):
    [action] = [each for each in (await editor.actions(needle)).values() if each.is_preferred]
    return action.command


async def test_hover_explains_gaps_and_verified_outcomes(editor):
    gap, verified, unit = [await editor.hover(at) for at in (ZERO, 'return "refunded"', "refund(")]
    assert "not verified" in gap and "test_refund" in gap
    assert "evalgap: verified" in verified and f"{editor.uri('tests/test_tools.py')}#L6" in verified
    assert "1 of 3 outcomes verified" in unit and (unit.count("✓"), unit.count("✗")) == (1, 2)
    assert await editor.hover("import tool") is None


@pytest.mark.parametrize(("extras", "mentions"), [((), 1), (["diagnosticsInHover"], 0)])
async def test_hover_leads_with_the_severity_and_the_next_step_and_repeats_nothing(start, extras, mentions):
    editor = await start(extras=extras)
    [finding] = (each for each in scan(editor.root)["findings"] if "PermissionError" in each["message"])
    heading, step, *rest = (await editor.hover(LIMIT)).split("\n\n")
    assert heading == f"**evalgap: high · not verified** · {finding['stakes']}"
    assert step == finding["advice"]
    assert "".join(rest).count("not this way") == mentions
    assert f"{editor.uri('tests/test_tools.py')}#L6" in rest[-1]


async def test_words_from_the_code_do_not_become_markup(start):
    tools = TOOLS.replace("amount <= 0", 'amount == "![x](y) <img src=y>"')
    editor = await start(PROJECT | {"app/tools.py": tools})
    text = await editor.hover(ZERO)
    outside_code = "".join(text.split("`")[::2])
    assert "img" in text
    assert "![x]" not in outside_code and " <img" not in outside_code


async def test_the_lens_counts_verified_outcomes_and_jumps_to_their_evals(editor):
    refund, lookup = await editor.lenses()
    assert (refund.range.start.line, refund.command.title) == (4, "evalgap: 1 of 3 outcomes verified")
    await editor.run(refund.command)
    await editor.run(lookup.command)
    [shown] = editor.client.shown_documents
    assert (shown.uri, shown.selection.start.line) == (editor.uri("tests/test_tools.py"), 5)
    assert len(editor.said) == 1

    await editor.edit("tests/test_tools.py", TESTS + TEST_OF_ZERO)
    refund, _ = await editor.lenses()
    assert refund.command.title == "evalgap: 2 of 3 outcomes verified"
    editor.answers = ["test_zero (tests/test_tools.py:10)"]
    await editor.run(refund.command)
    assert editor.client.shown_documents[-1].selection.start.line == 9

    await editor.configure(codeLens=False)
    assert not await editor.lenses()


async def test_the_lens_of_a_tool_that_no_eval_runs_jumps_nowhere(start):
    editor = await start(EXAMPLE)
    await editor.run((await editor.lenses("support/tools.py"))[-1].command)
    assert not editor.client.shown_documents
    assert "none expects or checks this tool" in editor.said[0]


async def test_the_outline_holds_agents_units_and_outcomes(start):
    agent = "from langchain.agents import create_agent\nfrom app.tools import refund\n\n"
    editor = await start(
        PROJECT | {"app/agent.py": agent + "support = create_agent('model', tools=[refund])\n"}
    )
    support, loose = await editor.settle()
    assert (support["label"], [unit["label"] for unit in loose["children"]]) == ("support", ["lookup"])
    [refund] = support["children"]
    assert (refund["label"], refund["state"]) == ("refund", "partially_covered")
    assert [(each["state"], each["severity"], bool(each["gap"])) for each in refund["children"]] == [
        ("partially_covered", "high", True),
        ("partially_covered", "high", True),
        ("covered", None, False),
    ]
    assert (support["severity"], refund["detail"]) == ("high", "high · 1 of 3 outcomes verified")


async def test_the_gaps_alone_come_worst_first_and_down_to_the_least_severity(editor):
    async def rows():
        return [
            (each["label"], *each["detail"].split(" · ")[:2]) for each in await editor.settle(gapsOnly=True)
        ]

    assert await rows() == [
        ("refund", "high", "tools.py:10"),
        ("refund", "high", "tools.py:8"),
        ("lookup", "low", "tools.py:15"),
    ]
    await editor.configure(minimumSeverity="high")
    assert await rows() == [("refund", "high", "tools.py:10"), ("refund", "high", "tools.py:8")]
    [loose] = await editor.settle()
    assert [each["severity"] for each in loose["children"]] == ["high", None]


GRAPHS = """\
from langgraph.graph import START, StateGraph


def draft(state):
    return {"text": "hello"}


def triage(state):
    return {"kind": "question"}


inner = StateGraph(dict)
inner.add_node("draft", draft)
inner.add_edge(START, "draft")
outer = StateGraph(dict)
outer.add_node("triage", triage)
outer.add_node("write", inner.compile())
outer.add_edge(START, "triage")
outer.add_edge("triage", "write")
"""


async def test_a_subgraph_is_listed_once_and_namesakes_are_told_apart(start):
    editor = await start({"evalgap.toml": "", "mail/graph.py": GRAPHS, "chat/graph.py": GRAPHS})
    groups = await editor.settle()
    assert sorted((group["label"], group["detail"]) for group in groups) == [
        ("inner", "chat/graph.py:12"),
        ("inner", "mail/graph.py:12"),
        ("outer", "chat/graph.py:15"),
        ("outer", "mail/graph.py:15"),
    ]
    rows = [row for group in groups for row in group["children"]]
    assert sorted(row["label"] for row in rows if row["severity"]) == ["draft", "draft", "triage", "triage"]


@pytest.mark.parametrize("gaps_only", [True, False])
async def test_folders_of_one_name_get_a_row_each(start, tmp_path, gaps_only):
    folders = [tmp_path / "new/shop", tmp_path / "old/shop"]
    write_files(folders[0], PROJECT | {"app/tools.py": TOOLS.replace("@tool\ndef refund", "def refund")})
    write_files(folders[1], PROJECT)
    editor = await start({}, root=tmp_path, folders=folders)
    rows = await editor.settle(gapsOnly=gaps_only)
    assert [(each["label"], each["severity"]) for each in rows] == [
        ("old/shop", "high"),
        ("new/shop", "low"),
    ]


async def test_each_classification_hides_or_quietens_and_can_be_undone(editor):
    for classification in Classification:
        await editor.fix("lookup", f"Mark as {classification.label}")
        if classification.hides:
            assert set(editor.gaps()) == {ZERO, LIMIT}
        else:
            assert editor.gaps()["lookup"].severity == HINT
        assert classification.label in await editor.hover("lookup")
        await editor.fix("lookup", f"Undo: marked as {classification.label}")
        assert editor.gaps()["lookup"].severity != HINT


async def test_a_decision_holds_after_a_restart_and_in_the_cli(start):
    editor = await start()
    await editor.fix(ZERO, "Mark as not relevant")
    assert len(scan(editor.root)["findings"]) == 2
    assert set((await start({})).gaps()) == {LIMIT, "lookup"}


@pytest.mark.parametrize(("extras", "note"), [(["ask"], "by the billing team"), ((), "")])
async def test_a_decision_with_a_reason_and_a_note(start, extras, note):
    editor = await start(extras=extras)
    editor.answers = ["Mark as already covered", "Alias or wrapper", note]
    await editor.fix(ZERO, "Classify with a reason or note…")
    [entry] = State(editor.root).decisions().entries
    assert (entry.classification, entry.reason, entry.note) == (
        "already_covered",
        Reason.ALIAS_OR_WRAPPER,
        note,
    )


async def test_backing_out_loses_only_what_was_not_yet_answered(editor):
    for answers in ([None], ["Mark as valid, for later", None], ["Mark as not relevant", None]):
        editor.answers = answers
        await editor.fix(ZERO, "Classify with a reason or note…")
    entries = State(editor.root).decisions().entries
    assert [each.classification for each in entries] == ["valid_later", "not_relevant"]


async def test_undo_brings_back_the_decision_before(editor):
    editor.answers = ["Mark as valid, for later", "after the launch"]
    await editor.fix(ZERO, "Classify with a reason or note…")
    await editor.fix(ZERO, "Mark as suppressed")
    await editor.fix(ZERO, "Undo: marked as suppressed")
    assert editor.gaps()[ZERO].message.endswith("(marked as valid, for later (after the launch))")
    await editor.fix(ZERO, "Undo: marked as valid, for later")
    assert editor.gaps()[ZERO].severity != HINT


async def test_a_decision_from_the_cli_shows_without_a_word_from_the_editor(editor):
    cli("feedback", editor.gaps()[ZERO].data["finding_id"], "suppressed", cwd=editor.root)
    await editor.until(lambda: set(editor.gaps()) == {LIMIT, "lookup"})


async def test_a_damaged_decisions_file_is_reported_and_left_alone(editor):
    await editor.write(DECISIONS_PATH, "<<<<<<< HEAD\n")
    assert f"{DECISIONS_PATH}:1" in editor.said[0]
    await editor.fix(ZERO, "Mark as suppressed")
    assert "Nothing was saved" in editor.said[1]
    assert (editor.root / DECISIONS_PATH).read_text() == "<<<<<<< HEAD\n"
    assert set(editor.gaps()) == GAPS


async def test_an_inline_ignore_hides_a_gap_as_it_is_typed(editor):
    await editor.edit("app/tools.py", TOOLS.replace(ZERO, f"{ZERO}  # evalgap: ignore checked upstream"))
    assert set(editor.gaps()) == {LIMIT, "lookup"}
    assert not await editor.actions(ZERO)


async def test_history_is_written_only_when_wanted_and_only_of_saved_text(editor):
    def events():
        return [each.event for each in State(editor.root).history.read().events]

    await editor.edit("app/tools.py")
    editor.save("app/tools.py")
    await editor.settle()
    assert not (editor.root / ".evalgap").exists()

    await editor.fix("lookup", "Mark as valid, for later")
    editor.type("tests/test_tools.py", TESTS + TEST_OF_ZERO)
    editor.save("app/tools.py")
    await editor.settle()
    assert len(events()) == 3
    editor.save("tests/test_tools.py")
    await editor.settle()
    assert events()[3:] == ["resolved"]


async def test_fixes_are_offered_only_where_and_when_they_apply(editor):
    assert not await editor.actions("import tool")
    assert not await editor.actions(ZERO, only=[types.CodeActionKind.SourceOrganizeImports])
    stale = (await editor.actions(ZERO))["Mark as suppressed"].command
    await editor.edit("tests/test_tools.py", TESTS + TEST_OF_ZERO)
    await editor.run(stale)
    assert "no longer there" in editor.said[0]
    assert not (editor.root / ".evalgap").exists()


@pytest.mark.parametrize("profile", ["visual-studio-code", "neovim", None])
async def test_a_suggested_eval_closes_its_gap_and_is_added_once(start, profile):
    tests = "# 😋\r\n" + TESTS.replace("\n", "\r\n").rstrip() + "  # 😋"
    editor = await start(PROJECT | {"tests/test_tools.py": tests}, profile=profile)
    command = await preferred_fix(editor, ZERO)
    await asyncio.gather(editor.run(command), editor.run(command))
    assert set(editor.gaps()) == {LIMIT, "lookup"}
    assert editor.buffers["tests/test_tools.py"].startswith(tests)
    assert editor.buffers["tests/test_tools.py"].count("ValueError") == 1
    assert (editor.root / "tests/test_tools.py").read_bytes() == tests.encode()

    [edit] = editor.edits
    [change] = edit.document_changes[0].edits if profile else edit.changes[editor.uri("tests/test_tools.py")]
    assert change.range.start.line == 7


@pytest.mark.parametrize("profile", ["neovim", None])
async def test_a_suggested_eval_gets_a_new_file(start, profile):
    editor = await start(
        {name: text for name, text in PROJECT.items() if "test" not in name}, profile=profile
    )
    await editor.run(await preferred_fix(editor, "refund("))
    [name] = editor.buffers
    assert name.startswith("tests/test_")
    assert set(editor.gaps()) == {"lookup"}


@pytest.mark.parametrize(("ending", "is_kept"), [("close", False), ("leave", False), ("save", True)])
async def test_a_new_file_stays_only_if_its_eval_is_saved(start, ending, is_kept):
    editor = await start(
        {name: text for name, text in PROJECT.items() if "test" not in name}, profile="neovim"
    )
    await editor.run(await preferred_fix(editor, "refund("))
    [name] = editor.buffers
    if ending == "save":
        editor.save(name)
    if ending == "leave":
        await editor.leave()
    else:
        editor.close(name)
        await editor.settle()
    assert (editor.root / name).exists() == (editor.root / "tests").exists() == is_kept


async def test_nothing_is_inserted_into_a_half_typed_file(editor):
    await editor.edit("tests/test_tools.py", TESTS + "\ndef test_(")
    await editor.run(await preferred_fix(editor, ZERO))
    assert not editor.edits
    assert "finish the edit in tests/test_tools.py" in editor.said[0]


async def test_a_case_is_added_to_a_dataset_once(start):
    row = '{"input": "Pay me back", "expected": {"tool": "refund"}}\n'
    agent = "from langchain.agents import create_agent\nfrom app.tools import *\n\n"
    agent += "support = create_agent('model', tools=[refund, lookup])\n"
    editor = await start(PROJECT | {"app/agent.py": agent, "evals/cases.jsonl": row})
    command = (await editor.actions("lookup"))[
        "Add a case that expects `lookup` to evals/cases.jsonl"
    ].command
    await editor.run(command)
    await editor.run(command)
    assert editor.buffers["evals/cases.jsonl"].startswith(row)
    assert len(editor.buffers["evals/cases.jsonl"].splitlines()) == 2


async def test_an_eval_with_blanks_says_so_and_leaves_the_gap_open(start):
    tools = TOOLS.replace("amount <= 0", "amount * amount + amount == 15241507392")
    editor = await start(PROJECT | {"app/tools.py": tools})
    command = await preferred_fix(editor, ZERO)
    await editor.run(command)
    await editor.run(command)
    assert len(editor.edits) == 1
    assert ZERO in editor.gaps()
    assert "has blanks" in editor.said[0] and "already there" in editor.said[1]

    editor.save("tests/test_tools.py")
    for each in (editor, await start({})):
        assert command.title not in await each.actions(ZERO)
        assert command.title in await each.actions(LIMIT)
    await editor.edit("tests/test_tools.py", TESTS)
    assert command.title in await editor.actions(ZERO)


async def test_a_high_unconfirmed_gap_is_quieter_and_can_be_decided(start):
    doubt = "from vendor import run_all\n" + TESTS.replace('refund.invoke({"amount": 5})', "run_all(refund)")
    editor = await start(PROJECT | {"tests/test_tools.py": doubt})
    gap = editor.gaps()["refund"]
    assert (gap.severity, gap.data["certain"]) == (types.DiagnosticSeverity.Information, False)
    assert gap.message.startswith("Unconfirmed: ") and "run_all" in gap.message
    assert (editor.statuses[-1].gaps, editor.statuses[-1].unconfirmed) == (1, 1)
    assert "To settle it" in await editor.hover("refund(")

    [hide] = (each for title, each in (await editor.actions("refund(")).items() if "not relevant" in title)
    await editor.run(hide.command)
    assert set(editor.gaps()) == {"lookup"}


async def test_an_idle_eval_is_shown_on_its_test_and_takes_a_decision(start):
    idle = "\n\ndef test_forgets():\n    refund.ainvoke({'amount': 0})\n"
    editor = await start(PROJECT | {"tests/test_tools.py": TESTS + idle})
    path = "tests/test_tools.py"
    assert {text: each.code for text, each in editor.gaps(path).items()} == {
        "def test_forgets():": "idle-eval"
    }
    await editor.run((await editor.actions("test_forgets", path))["Mark as suppressed"].command)
    assert not editor.gaps(path)
