"""Findings that hold several behaviours, their order, and the decisions made on them."""

import json

import pytest

DECISIONS = ".evalgap/decisions.jsonl"
ARMS = {
    "notes.py": """\
        import store
        from langchain_core.tools import tool

        @tool
        def load(path: str) -> str:
            try:
                store.check(path)
            except FileNotFoundError:
                return "Error: no such note"
            except PermissionError:
                return "Error: locked"
            return "loaded"
        """,
    "tests/test_notes.py": "from notes import load\ndef test_it():\n    assert load.func('a') == 'loaded'\n",
}
HELPED = """\
    from langchain_core.tools import tool

    @tool
    def load(path: str) -> str:
        if path.startswith("http"):
            return _remote(path)
        return "local"

    def _remote(path):
        if "@" in path:
            raise ValueError("no passwords")
        return "remote"
    """


def of_load(repo):
    return [each for each in repo.json("scan", "--no-save")["findings"] if each["subject"] == "load"]


def test_an_exception_called_error_is_named_with_its_module(repo):
    repo.write(ARMS)
    repo.edit("notes.py", "PermissionError", "re.error")
    (joined,) = of_load(repo)
    assert "FileNotFoundError or re.error" in joined["message"]


def test_a_decision_on_joined_arms_holds_for_them_and_for_no_later_one(repo):
    repo.write(ARMS)
    (joined,) = of_load(repo)
    assert len(joined["behavior_ids"]) == 2
    repo.ok("feedback", joined["id"], "suppressed")
    assert of_load(repo) == []
    repo.edit(
        "notes.py",
        '    return "loaded"',
        '    except KeyError:\n        return "Error: odd"\n    return "loaded"',
    )
    (later,) = of_load(repo)
    assert later["message"].startswith(
        "No eval verifies that `load` returns an error, 'Error: odd', on KeyError."
    )


@pytest.mark.parametrize(
    ("ignored", "left"), [("no such note", "PermissionError"), ("locked", "FileNotFoundError")]
)
def test_an_ignore_on_one_arm_leaves_the_other(repo, ignored, left):
    repo.write(ARMS)
    repo.edit("notes.py", f'{ignored}"', f'{ignored}"  # evalgap: ignore cannot happen')
    (found,) = of_load(repo)
    assert f"on {left}." in found["message"] and len(found["behavior_ids"]) == 1


def test_arms_that_a_decision_parts_are_each_listed_and_can_be_confirmed(repo):
    repo.write(ARMS)
    repo.ok("feedback", "notes.py:11", "valid_later")
    listed = [each for each in repo.json("findings")["findings"] if each["subject"] == "load"]
    assert [(each["line"], bool(each["decision"])) for each in listed] == [(9, False), (11, True)]
    repo.ok("confirm-impact", "notes.py:11")


def test_an_ignored_outcome_of_an_untested_tool_is_not_said_to_be_undecided(repo):
    repo.edit("shop/tools.py", '"no such invoice")', '"no such invoice")  # evalgap: ignore cannot happen')
    ran = repo.run("feedback", "shop/tools.py:18", "undo")
    assert ran.code == 2 and "Delete the comment first" in ran.err


def test_a_decision_from_before_helpers_were_read_holds_until_the_tool_is_verified(repo):
    repo.write({"notes.py": HELPED})
    repo.ok("feedback", of_load(repo)[0]["id"], "suppressed")
    entry = json.loads(repo.read(DECISIONS))
    (target,) = entry["targets"]
    del target["stakes"]
    target["outcomes"] = [each for each in target["outcomes"] if each["type"] != "tool_failure"]
    repo.write({DECISIONS: json.dumps(entry) + "\n"})
    assert of_load(repo) == []
    repo.write({"tests/test_notes.py": ARMS["tests/test_notes.py"].replace("loaded", "local")})
    assert [each["code"] for each in of_load(repo)] == ["untested-failure"]


def test_what_the_code_does_ranks_before_a_name(repo):
    tool = "from langchain_core.tools import tool\nimport shutil\n@tool\ndef {}(name):\n    return {}\n"
    repo.write(
        {
            "a.py": tool.format("save_style", "name"),
            "b.py": tool.format("remove_tag", "name"),
            "c.py": tool.format("tidy", "shutil.rmtree(name)"),
            "examples/d.py": tool.format("demo", "shutil.rmtree(name)"),
            "e.py": """\
                from langchain.agents.middleware import wrap_model_call

                @wrap_model_call
                def planning(request, handler):
                    return handler(request.override(tools=[t for t in request.tools if t.name != "tidy"]))
                """,
        }
    )
    wanted = ["planning", "tidy", "remove_tag", "save_style", "demo"]
    findings = repo.json("scan", "--no-save")["findings"]
    listed = (each["subject"] for each in findings if each["code"] == "untested-unit")
    assert [each for each in listed if each in wanted] == wanted
