import pytest
from lsprotocol import types
from scripted_editor import EXAMPLE, GAPS, LIMIT, PROJECT, TEST_OF_ZERO, TESTS, TOOLS, ZERO, scan

pytestmark = pytest.mark.asyncio
HINT = types.DiagnosticSeverity.Hint


def underlined(editor):
    return {text for text, diagnostic in editor.gaps().items() if diagnostic.severity != HINT}


async def test_gaps_of_unopened_files_are_the_findings_of_a_scan(editor):
    gaps = editor.gaps()
    assert set(gaps) == GAPS
    assert {each.source for each in gaps.values()} == {"evalgap"}
    assert (gaps[ZERO].code, gaps["lookup"].code) == ("untested-failure", "untested-unit")
    assert {(each.data["finding_id"], each.message) for each in gaps.values()} == {
        (each["id"], each["message"]) for each in scan(editor.root)["findings"]
    }
    [closest] = gaps[ZERO].related_information
    assert closest.message.startswith("test_refund ")
    assert (closest.location.uri, closest.location.range.start.line) == (editor.uri("tests/test_tools.py"), 5)


async def test_an_unsaved_test_clears_the_gap_until_it_is_thrown_away(editor):
    await editor.edit("tests/test_tools.py", TESTS + TEST_OF_ZERO)
    assert set(editor.gaps()) == {LIMIT, "lookup"}
    editor.close("tests/test_tools.py")
    await editor.settle()
    assert set(editor.gaps()) == GAPS

    await editor.edit("tests/test_new.py", "import pytest\nfrom app.tools import refund\n" + TEST_OF_ZERO)
    assert set(editor.gaps()) == {LIMIT, "lookup"}


async def test_only_files_whose_diagnostics_changed_are_published(start):
    editor = await start(PROJECT | {"app/more.py": TOOLS.replace("refund", "charge")})
    await editor.edit("tests/test_tools.py")
    editor.published.clear()
    await editor.edit("tests/test_tools.py", TESTS + "# A comment.\n")
    assert editor.published == []
    await editor.edit("tests/test_tools.py", TESTS + TEST_OF_ZERO)
    assert [each.uri for each in editor.published] == [editor.uri("app/tools.py")]


async def test_opening_a_file_always_gets_its_diagnostics(editor):
    editor.diagnostics.clear()
    await editor.edit("app/tools.py")
    await editor.edit("tests/test_tools.py")
    assert set(editor.gaps()) == GAPS
    assert not editor.diagnostics["tests/test_tools.py"]


async def test_every_gap_is_underlined_unless_settings_say_otherwise(start):
    editor = await start(
        {name: text.replace("refund", "quote").replace("money", "") for name, text in PROJECT.items()}
    )
    assert underlined(editor) == GAPS
    await editor.configure(underline="worst")
    assert underlined(editor) == {LIMIT, "lookup"}
    await editor.configure(underline="none")
    assert (set(editor.gaps()), underlined(editor)) == (GAPS, set())


async def test_a_high_gap_is_underlined_beside_a_worse_one(start):
    editor = await start(EXAMPLE, initialization_options={"underline": "worst"})
    high = [each for each in editor.gaps("support/tools.py").values() if each.data["severity"] == "high"]
    assert [each.severity for each in high] == [types.DiagnosticSeverity.Warning] * 3


async def test_the_status_the_problems_the_side_bar_and_a_scan_count_alike(start):
    async def counts():
        status, rows = editor.statuses[-1], await editor.settle(gapsOnly=True)
        problems = [d for each in editor.diagnostics.values() for d in each if d.severity != HINT]
        assert status.gaps + status.unconfirmed == len(problems) == sum(bool(row["severity"]) for row in rows)
        assert status.gaps + status.deferred == len(scan(editor.root)["findings"])
        return status.gaps, status.deferred

    editor = await start(EXAMPLE)
    gaps, _ = await counts()
    await editor.run(
        (await editor.actions("cancel_order(", "support/tools.py"))["Mark as valid, for later"].command
    )
    assert await counts() == (gaps - 1, 1)


async def test_least_severity_is_set_at_start_pushed_or_fetched(start):
    editor = await start(initialization_options={"minimumSeverity": "medium"})
    assert set(editor.gaps()) == {ZERO, LIMIT}
    assert editor.statuses[-1].gaps == 2
    await editor.configure(minimumSeverity="low")
    assert set(editor.gaps()) == GAPS
    editor.client.set_configuration({"minimumSeverity": "medium"}, section="evalgap")
    editor.client.workspace_did_change_configuration(types.DidChangeConfigurationParams(None))
    await editor.until(lambda: "lookup" not in editor.gaps())


async def test_a_bad_setting_is_named_and_the_others_hold(editor):
    await editor.configure(minimumSeverity="dire", underline="none")
    [message] = editor.said
    assert "evalgap.minimumSeverity" in message and "'high'" in message
    assert (set(editor.gaps()), underlined(editor)) == (GAPS, set())


async def test_typing_a_test_key_by_key_never_adds_a_gap_or_drops_another(editor):
    for length in range(len(TEST_OF_ZERO) + 1):
        await editor.edit("tests/test_tools.py", TESTS + TEST_OF_ZERO[:length])
        assert {LIMIT, "lookup"} <= set(editor.gaps()) <= GAPS, TEST_OF_ZERO[:length]
    assert ZERO not in editor.gaps()


async def test_gaps_stay_while_an_expected_text_is_typed_between_its_quotes(start):
    def findings():
        return {
            d.data["finding_id"] for each in editor.diagnostics.values() for d in each if d.data["certain"]
        }

    editor = await start(EXAMPLE)
    before, expected = findings(), "Error: that is more than the customer paid"
    test = '\n\ndef test_new():\n    result = refund_order.invoke({"order_id": "A100", "amount": 100})\n'
    for text in (expected[:length] for length in range(len(expected) + 1)):
        assert findings() == before, text
        await editor.edit(
            "tests/test_tools.py", f'{EXAMPLE["tests/test_tools.py"]}{test}    assert result == "{text}"\n'
        )
    assert len(before - findings()) == 1


async def test_diagnostics_move_with_text_that_does_not_parse(editor):
    ids = {text: each.data for text, each in editor.gaps().items()}
    broken = "import (\n\n" + TOOLS.replace("def lookup(order: str)", "async def lookup(order: str, ")
    await editor.edit("app/tools.py", broken)
    assert {text: each.data for text, each in editor.gaps().items()} == ids
    assert "amount <= 0" in await editor.hover(ZERO)

    editor.save("app/tools.py")
    await editor.edit("tests/test_tools.py", TESTS + TEST_OF_ZERO)
    assert set(editor.gaps()) == {LIMIT, "lookup"}

    await editor.edit("app/tools.py", broken.replace(f"        {LIMIT}\n", ""))
    assert set(editor.gaps()) == {"lookup"}


async def test_a_file_that_was_broken_when_opened_is_analysed_once_mended(start):
    editor = await start(PROJECT | {"app/tools.py": "def (\n" + TOOLS})
    assert editor.statuses[-1].unreadable
    await editor.edit("app/tools.py", TOOLS)
    assert set(editor.gaps()) == GAPS
    assert not editor.statuses[-1].unreadable


async def test_a_burst_of_edits_ends_on_the_last(editor):
    for number in range(200):
        editor.type("app/tools.py", "\n" * number + TOOLS)
    await editor.settle()
    assert set(editor.gaps()) == GAPS


@pytest.mark.parametrize(
    ("profile", "encoding"), [("visual-studio-code", "utf-16"), ("neovim", "utf-8"), ("emacs", "utf-32")]
)
async def test_ranges_are_in_the_editors_encoding(start, profile, encoding):
    tools = TOOLS.replace(f"0:\n        {ZERO}", f"0:\n        _ = '😋é'; {ZERO}").replace(
        "needs", "😋 needs"
    )
    tools = "\ufeff# A form feed \f and \u2028 end no line.\n" + tools.replace("lookup", "größe")
    editor = await start(PROJECT | {"app/tools.py": tools.replace("\n", "\r\n")}, profile=profile)
    expected = {ZERO, LIMIT.replace("needs", "😋 needs"), "größe"}
    assert editor.encoding == encoding
    assert set(editor.gaps()) == expected
    for old, new in [("😋é", "😋😋😋é"), ("é'; ", "é😋';  "), ("\r\n", "\n")]:
        await editor.edit("app/tools.py", editor.text("app/tools.py").replace(old, new))
        assert set(editor.gaps()) == expected
    assert "amount <= 0" in await editor.hover(ZERO)
    assert await editor.hover(";  raise") is None


async def test_a_project_without_evals_gets_one_notice(start):
    editor = await start({"evalgap.toml": "", "app/tools.py": TOOLS})
    await editor.edit("app/tools.py", "\n" + TOOLS)
    assert set(editor.gaps()) == {"refund", "lookup"}
    [notice] = editor.said
    assert "No evals" in notice


async def test_a_project_without_agents_hears_nothing(start):
    editor = await start({"evalgap.toml": "", "main.py": "print('hello')\n"})
    assert (editor.said, editor.published, editor.statuses[-1].behaviors) == ([], [], 0)
