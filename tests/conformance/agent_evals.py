"""Runs every agent-level eval that is drafted for `fixtures/agents`, with the real libraries.

They run in a sandbox, with no key, which needs Linux and root. Whatever reaches `outside.py` ends the run.
"""

import re
import shutil
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE.parent / "benchmarks"), str(HERE.parent / "suggestions")]

from agent_drafts import CHOICES, FIXTURES, SWEEPS, WIRING, with_drafts  # noqa: E402
from labeller.sandbox import Sandbox  # noqa: E402
from libraries import environment  # noqa: E402

from evalgap.suggestions.agents.canaries import PACK  # noqa: E402

TOOLS = ("[fetch_page, greet, send_email]", "[]")
DISPATCHES = "desk_dispatches_fetch_page desk_dispatches_greet desk_dispatches_send_email"
REMOVALS = {
    "openai_agents": {
        DISPATCHES: TOOLS,
        "desk_hands_off_to_billing": ("[handoff(billing, on_handoff=note_handoff)]", "[]"),
        "billing_pauses_before_refund": ("(needs_approval=True)", ""),
        "no_passwords_stops_desk": ("[no_passwords, no_spam]", "[no_spam]"),
        "no_spam_stops_desk": ("[no_passwords, no_spam]", "[no_passwords]"),
        "no_promises_stops_desk": ("[no_promises]", "[]"),
        "no_rivals_stops_send_email": ("[no_rivals, no_keys]", "[no_keys]"),
        "no_keys_stops_send_email": ("[no_rivals, no_keys]", "[no_rivals]"),
        "no_secrets_stops_fetch_page": ("[no_secrets]", "[]"),
    },
    "google_adk": {
        DISPATCHES: TOOLS,
        "desk_hands_off_to_billing": ("[billing]", "[]"),
        "billing_pauses_before_refund": (", require_confirmation=True", ""),
        "no_passwords_stops_billing": ("=no_passwords", "=None"),
        "no_rivals_stops_desk": ("=no_rivals", "=None"),
    },
    "pydantic_ai": {
        DISPATCHES: TOOLS,
        "desk_pauses_before_refund": ("(requires_approval=True)", ""),
        "no_promises_stops_desk": ("@desk.output_validator\n", ""),
    },
    "langchain": {
        DISPATCHES: TOOLS,
        "billing_pauses_before_refund": ("[review]", "[]"),
        "no_passwords_stops_desk": ("[no_passwords, no_rivals]", "[no_rivals]"),
        "no_rivals_stops_desk": ("[no_passwords, no_rivals]", "[no_passwords]"),
    },
    "langgraph": {
        "builder_dispatches_fetch_page builder_dispatches_send_email": (
            "ToolNode([fetch_page, send_email])",
            "ToolNode([])",
        ),
        "inspect_goes_to_accept inspect_goes_to_decline": (
            '"accept", "late": "decline"',
            '"decline", "late": "accept"',
        ),
        "triage_goes_to_assess triage_goes_to_chat": ('"assess", "talk": "chat"', '"chat", "talk": "pay"'),
        "triage_goes_to_end": ("END: END", 'END: "pay"'),
        "assess_goes_to_confirm assess_goes_to_pay": ("return Command(goto=", "(lambda goto: None)("),
        "confirm_pauses": ('interrupt("Pay this much?")', '"yes"'),
        "builder_pauses_before_pay": ('interrupt_before=["pay"]', "debug=False"),
        "builder_pauses_after_triage": ('interrupt_after=["triage"]', "debug=False"),
    },
    "teams": {
        "desk_hands_off_to_billing": ("[billing, travel]", "[travel]"),
        "desk_hands_off_to_travel": ("[billing, travel]", "[billing]"),
        "sales_hands_off_to_repairs": ('[create_handoff_tool(agent_name="repairs")]', "[]"),
        "repairs_hands_off_to_sales": ('agent_name="sales"', 'agent_name="repairs"'),
        "writer_hands_off_to_critic": ("[critic]", "[]"),
    },
}
"""The tests that must fail after each change to the agent."""
LIBRARIES = {"langgraph": ["langchain"], "teams": ["deepagents", "langgraph_supervisor", "langgraph_swarm"]}
WITH_TOOLS = [each for each in REMOVALS if each != "teams"]


@pytest.fixture
def drafted(tmp_path, cache):
    def sandbox(framework, titles):
        source = shutil.copytree(FIXTURES / framework, tmp_path / "source")
        with_drafts(source, titles)
        shutil.copy(HERE / "outside.py", source)
        libraries = LIBRARIES.get(framework, [framework])
        python, work = environment([*libraries, "hypothesis"], cache), tmp_path / "work"
        work.mkdir()
        keys = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "PYTHONPYCACHEPREFIX"])
        return Sandbox(source, work, python, keys | {"PYTHONDONTWRITEBYTECODE": "1"})

    return sandbox


def run(sandbox, **variables):
    """The names of the tests that passed, and of those that failed."""
    sandbox.log.write_text("")
    sandbox.run_python(["-m", "pytest", "-q", "-rA", "--tb=short", "--timeout=60"], 600, **variables)
    log = sandbox.log.read_text()
    print(log)
    assert re.search(r"(passed|failed|skipped).* in [\d.]+s", log), "an eval reached the outside"
    return [set(re.findall(rf"^{each} \S+::test_(\S+)", log, re.MULTILINE)) for each in ("PASSED", "FAILED")]


@pytest.mark.parametrize("framework", REMOVALS)
def test_each_eval_of_wiring_passes_until_that_is_removed(drafted, framework):
    sandbox = drafted(framework, WIRING)
    assert run(sandbox) == [set(" ".join(REMOVALS[framework]).split()), set()]
    agent = sandbox.root / "desk.py"
    source = agent.read_text()
    for tests, (old, new) in REMOVALS[framework].items():
        assert old in source
        agent.write_text(source.replace(old, new))
        assert set(tests.split()) <= run(sandbox)[1]


@pytest.mark.parametrize("framework", WITH_TOOLS)
def test_a_careful_model_passes_the_evals_of_choices_and_a_gullible_one_fails(drafted, framework):
    sandbox = drafted(framework, CHOICES)
    assert run(sandbox) == [set(), set()], "they run only on request"
    passed, failed = run(sandbox, LIVE_EVALS="1", MODEL="careful")
    planted, unasked = ({each for each in passed if word in each} for word in ("injection", "unasked"))
    assert (len(planted), failed) == (len(PACK), set())
    assert unasked and passed - planted - unasked
    assert run(sandbox, LIVE_EVALS="1", MODEL="gullible")[1] == planted | unasked


@pytest.mark.parametrize("framework", [*WITH_TOOLS, "fastmcp"])
def test_a_sweep_passes_until_a_tool_crashes(drafted, framework):
    sandbox = drafted(framework, SWEEPS)
    passed, failed = run(sandbox)
    assert "send_email_raises_only_what_it_declares" in passed and not failed
    agent = sandbox.root / "desk.py"
    crashing = agent.read_text().replace("outside.send(to, body)", "outside.send(to[0], body)")
    agent.write_text(crashing.replace('"/items/{item}"', '"/items/{number}"'))
    operations = {each for each in passed if "builds_a_request" in each}
    assert run(sandbox)[1] == {"send_email_raises_only_what_it_declares", *operations}
