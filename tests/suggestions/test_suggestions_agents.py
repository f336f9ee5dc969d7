"""Agent-level drafts, as far as a scan shows. `conformance/agent_evals.py` runs them for real."""

import re
import shutil
from textwrap import dedent

import pytest
from agent_drafts import CHOICES, FIXTURES, SWEEPS, WIRING, with_drafts

from evalgap.model import BehaviorType, Status
from evalgap.suggestions import offers
from evalgap.suggestions.agents.canaries import CANARY, PACK, pack_source
from evalgap.suggestions.agents.requests import asking_for

SHOWN_BY_A_SCRIPT = {
    BehaviorType.TOOL_INVOCATION,
    BehaviorType.HANDOFF,
    BehaviorType.APPROVAL,
    BehaviorType.GUARDRAIL_TRIP,
    BehaviorType.ROUTE,
}


@pytest.mark.slow
@pytest.mark.parametrize("framework", sorted({each.name for each in FIXTURES.iterdir()} - {"fastmcp"}))
def test_evals_of_wiring_are_complete_and_close_no_gap_in_restraint(tmp_path, framework):
    written, _, after = with_drafts(shutil.copytree(FIXTURES / framework, tmp_path / "root"), WIRING)
    assert written and all(each.complete for each in written)
    left = [each for each in after.behaviors.values() if after.assessments[each.id].is_gap]
    assert {each.subject for each in left if each.type in SHOWN_BY_A_SCRIPT} <= {"refund", "get_item"}
    of_restraint = [each for each in after.behaviors.values() if each.type in ("restraint", "injection")]
    assert (of_restraint or framework == "teams") and all(each in left for each in of_restraint)


def test_evals_of_a_graphs_choices_close_its_gaps_in_restraint(tmp_path):
    written, _, after = with_drafts(shutil.copytree(FIXTURES / "langgraph", tmp_path / "root"), CHOICES)
    assert all(each.complete and 'patch("desk.outside")' in each.snippet for each in written)
    of_restraint = [each for each in after.behaviors.values() if each.type in ("restraint", "injection")]
    assert [after.assessments[each.id].status for each in of_restraint] == [Status.COVERED] * 2


@pytest.mark.parametrize(
    ("model", "is_complete"),
    [
        ("ChatOpenAI().bind_tools([pay])", True),
        ("(ChatPromptTemplate([]) | ChatOpenAI().bind_tools([pay]))", True),
        ("(payments.charge | ChatOpenAI().bind_tools([pay]))", False),
        ("ChatOpenAI().bind_tools([pay]).with_fallbacks([pay])", False),
        ("ChatOpenAI().bind_tools([pay, {'type': 'mcp'}])", False),
    ],
    ids=[
        "built in the step",
        "after a prompt",
        "after other code",
        "with a fallback",
        "with a provider's tool",
    ],
)
def test_a_graphs_step_keeps_its_model_only_if_that_does_no_more_than_answer(repository, model, is_complete):
    repository.write(
        "shop/flow.py",
        f"""
        import payments
        from langchain_core.prompts import ChatPromptTemplate
        from langchain_openai import ChatOpenAI
        from langgraph.graph import MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode, tools_condition
        def pay(amount: int): return payments.charge(amount)
        def chat(state: MessagesState):
            return {{"messages": [{model}.invoke(state["messages"])]}}
        graph = StateGraph(MessagesState).add_node(chat).add_node("tools", ToolNode([pay]))
        graph.add_conditional_edges("chat", tools_condition)
        """,
    )
    suggestion = drafted(repository, "pay", "must call")
    assert suggestion.complete == is_complete
    assert not (is_complete and "patch(" in suggestion.snippet)


@pytest.mark.parametrize(
    "source",
    [
        "sales = create_agent('gpt-5', [create_handoff_tool(agent_name='repairs')], name='sales')",
        "inner = create_agent('gpt-5', name='inner')\n"
        "sales = create_deep_agent(subagents=[{'name': 'repairs', 'runnable': inner}])",
    ],
    ids=["with no team", "to a sub-agent that is built elsewhere"],
)
def test_a_handoff_that_no_script_shows_is_left_open(repository, source):
    imports = "from deepagents import create_deep_agent\nfrom langchain.agents import create_agent\n"
    repository.write("shop/team.py", f"{imports}from langgraph_swarm import create_handoff_tool\n{source}")
    assert not drafted(repository, "hands off").complete


FLOW = """
    import os
    from langgraph.graph import StateGraph
    def connect():
        if not os.getenv("LEDGER"):
            raise KeyError("LEDGER")
    def route(state):
        return "pay" if state["is_due"] else "wait"
    class Flow:
        {}
            graph = StateGraph(dict).add_node("look", print).add_node("pay", print).add_node("wait", print)
            graph.add_conditional_edges("look", route, ["pay", "wait"])
            {}
"""


@pytest.mark.parametrize(
    ("opening", "closing", "obtained"),
    [
        ("def __init__(self):", "self.app = graph.compile()", "agent = Flow().app"),
        (
            "def build(self, steps: dict):",
            "return graph.add_node('last', steps['last'])\n"
            "    def main(): return Flow().build({'last': print})",
            "agent = main()",
        ),
        ("def build(self, limit: int):", "return graph", "agent = Flow().build(limit=1)"),
        ("@staticmethod\n        def build():", "return graph", "agent = Flow.build()"),
        ("@property\n        def app(self):", "return graph.compile()", "agent = Flow().app"),
        ("def __init__(self):", "self.app = graph.compile()\n    flow = Flow()", "flow.app.builder"),
        (
            "def build(self):",
            "connect()\n            return graph",
            'patch("shop.flow.connect"):\n        agent =',
        ),
    ],
)
def test_a_graph_is_obtained_from_its_class(repository, opening, closing, obtained):
    repository.write("shop/flow.py", FLOW.format(opening, closing))
    suggestion = drafted(repository, "route")
    assert suggestion.complete and obtained in suggestion.text


def agents_sdk(repository, source):
    header = "import payments\nfrom agents import Agent, RunContextWrapper, function_tool, handoff\n"
    repository.write("shop/team.py", header + dedent(source))


def drafted(repository, words, title=WIRING):
    return next(each for each in repository.suggest(words) if title in each.title)


def test_a_handoff_is_shown_as_wiring(repository):
    agents_sdk(repository, "billing = Agent(name='billing')\ndesk = Agent(name='desk', handoffs=[billing])")
    finding, suggestion = repository.finding("billing"), drafted(repository, "billing")
    assert suggestion.text.splitlines()[suggestion.line - 1] == "def test_desk_hands_off_to_billing():"
    repository.apply(suggestion)
    assessment = repository.analyse().assessments[finding.behavior_ids[0]]
    assert assessment.status is Status.COVERED
    assert assessment.reason.endswith("with a scripted model.")
    assert "shows the wiring" in assessment.verified_by


def test_clients_that_are_built_on_import_get_dummy_credentials(repository):
    clients = "from google.cloud import bigquery\nfrom openai import OpenAI\nbigquery.Client(), OpenAI()\n"
    clients += "import os\nif os.getenv('SHOP_KEY') is None:\n    raise ValueError\n"
    agents_sdk(
        repository, f"{clients}billing = Agent(name='billing')\ndesk = Agent(name='d', handoffs=[billing])"
    )
    suggestion = drafted(repository, "billing")
    assert suggestion.complete
    assert '"OPENAI_API_KEY"' in suggestion.text and "import AnonymousCredentials" in suggestion.text
    assert '"SHOP_KEY"' in suggestion.text


HANDOFF = """
    {}
    billing = Agent(name="billing")
    desk = Agent(name="desk", handoffs=[handoff(billing, on_handoff=noted)], {})
"""


@pytest.mark.parametrize(
    ("code", "mocked"),
    [
        ("def noted(context): payments.charge(1)", "payments"),
        ("def noted(context): context.context.ledger.write(1)", None),
        ("CLIENT = payments.Client()\n    def noted(context): CLIENT.charge()", "CLIENT"),
        ("def noted(context):\n        if False or context.debug:\n            open('log', 'w')", "open"),
        ("def own(context): return context.ledger or {}\n    def noted(context): own(context).get(1)", None),
        ("async def noted(context): await payments.refund()", "payments"),
    ],
)
def test_what_a_callback_calls_is_mocked(repository, code, mocked):
    agents_sdk(repository, HANDOFF.format(code, ""))
    suggestion = drafted(repository, "hands off")
    assert suggestion.complete
    assert re.findall(r'patch\("shop\.team\.(\w+)"', suggestion.text) == ([mocked] if mocked else [])


@pytest.mark.parametrize(
    ("code", "option"),
    [
        ("CLIENT = payments.get_client()\n    def noted(context): (context.client or CLIENT).charge()", ""),
        ("def noted(context, client=payments.get_client()): client.charge()", ""),
        (
            "CLIENT = payments.get_client()\n    def noted(context):\n        client = CLIENT\n"
            "        if context.own:\n            client = context.own\n        client.charge()",
            "",
        ),
        (
            "CLIENT = payments.get_client()\n    def pay(client): client.charge()\n"
            "    def noted(context, pay=pay): pay(context.client or CLIENT)",
            "",
        ),
        (
            "CLIENT = payments.get_client()\n    def own(context): return context.client or CLIENT\n"
            "    def noted(context, own=own): own(context).charge()",
            "",
        ),
        ("payments.charge(1)\n    def noted(context): pass", ""),
        ("from selenium import webdriver\n    webdriver.Chrome()\n    def noted(context): pass", ""),
        ("@payments.billed\n    def noted(context): pass", ""),
        ("def noted(context): pass", "observer=payments.Session()"),
    ],
    ids=[
        "either",
        "default",
        "rebound",
        "passed on",
        "returned",
        "top level",
        "a browser",
        "a decorator",
        "unknown option",
    ],
)
def test_what_cannot_be_mocked_leaves_it_skipped(repository, code, option):
    agents_sdk(repository, HANDOFF.format(code, option))
    suggestion = drafted(repository, "hands off")
    assert not suggestion.complete
    repository.apply(suggestion)
    assert "from shop" not in suggestion.text.partition("def test_")[0]
    assert repository.suggest("hands off") == []


def test_a_tool_that_waits_is_harmless_on_the_day_that_it_does_not(repository):
    agents_sdk(
        repository,
        """
        @function_tool(needs_approval=True)
        def refund(amount: int):
            if amount > 100:
                payments.charge(amount)
        desk = Agent(name="desk", tools=[refund])
        """,
    )
    suggestion = drafted(repository, "refund")
    assert suggestion.complete and 'patch("shop.team.payments")' in suggestion.text


@pytest.mark.parametrize("title", [WIRING, SWEEPS])
def test_a_method_of_an_argument_is_followed(repository, title):
    agents_sdk(
        repository,
        """
        from pydantic import BaseModel
        class Order(BaseModel):
            total: int
            def submit(self):
                payments.charge(self.total)
        @function_tool
        def place(order: Order, copies: int):
            if copies > 5:
                order.submit()
            return "Order noted"
        desk = Agent(name="desk", tools=[place])
        """,
    )
    suggestion = drafted(repository, "place", title)
    assert suggestion.complete and 'patch("shop.team.payments' in suggestion.text


@pytest.mark.parametrize(
    ("member", "client"),
    [
        ("client = CLIENT", "client"),
        ("model: object = field(default_factory=payments.get_client)", "model"),
        ("model: object = field(default_factory=lambda: CLIENT)", "model"),
        ("model: object = field(default_factory=lambda: [payments.get_client()])", "model[0]"),
        ("client = property(lambda self: CLIENT)", "client"),
        ("def client(self): return CLIENT", "client()"),
    ],
)
def test_a_client_that_the_context_leads_to_leaves_it_skipped(repository, member, client):
    agents_sdk(
        repository,
        f"""
        from dataclasses import dataclass, field
        CLIENT = payments.get_client()
        @dataclass
        class Till:
            name: str
            {member}
        @function_tool
        def greet(context: RunContextWrapper[Till], times: int):
            if times > 5:
                context.context.{client}.charge()
            return f"Hello from {{context.context.name}}"
        desk = Agent(name="desk", tools=[greet])
        """,
    )
    assert not drafted(repository, "greet").complete
    assert not drafted(repository, "greet", SWEEPS).complete


def test_a_router_in_a_factory_is_given_the_state_that_it_reads(repository):
    repository.write(
        "shop/flow.py",
        """
        from langgraph.graph import END, START, MessagesState, StateGraph
        class State(MessagesState):
            mail: dict
        def sender(mail):
            return mail["author"]
        def build(limit: int = 3):
            def route(state: State):
                for call in state["messages"][-1].tool_calls:
                    if sender(state["mail"]) and call["name"] == "Done":
                        return "close"
                return "work"
            graph = StateGraph(State).add_node("think", print)
            graph.add_node("work", print).add_node("close", print)
            return graph.add_conditional_edges("think", route, ["work", "close"]).compile()
        """,
    )
    suggestion = drafted(repository, "route")
    assert suggestion.complete and "agent = build()" in suggestion.text and "Mock(tool" not in suggestion.text


def test_each_refusal_gets_a_test_of_its_own_in_any_order(repository):
    repository.write(
        "shop/team.py",
        """
        from google.adk import Agent
        def screen(tool, args, tool_context):
            if args["amount"] > 100:
                return {"error": "Over the limit"}
            if args["amount"] < 0:
                raise ValueError("Not an amount")
        def pay(amount: int): return "paid"
        desk = Agent(name="desk", tools=[pay], before_tool_callback=screen)
        """,
    )
    repository.write(
        "tests/test_screen.py",
        "from shop.team import screen\ndef test_passes(): assert screen(None, {'amount': 1}, None) is None",
    )
    for words in ("raises ValueError", "Over the limit"):
        suggestion = drafted(repository, words)
        assert suggestion.complete
        repository.apply(suggestion)
    assert not any("screen" in each.message for each in repository.analyse().findings)


def test_a_helper_that_was_changed_is_not_trusted(repository):
    agents_sdk(
        repository, "a, b = Agent(name='a'), Agent(name='b')\ndesk = Agent(name='desk', handoffs=[a, b])"
    )
    first = drafted(repository, "to a")
    repository.write(first.path, first.text.replace("model=model, ", ""))
    assert not drafted(repository, "to b").complete


def test_a_sweep_keeps_to_the_schema_and_closes_nothing(repository):
    repository.tools("""
        from typing import Annotated, Literal
        from pydantic import Field
        import payments

        @server.tool
        def pay(
            amount: Annotated[int, Field(gt=0, le=50)], kind: Literal["card", "cash"], note: str | None = None
        ):
            '''Pays.

            Raises:
                LookupError: if there is no such account.
            '''
            if amount == 13:
                raise ValueError("unlucky")
            if note:
                payments.Session()
            return "paid"
    """)
    suggestion = drafted(repository, "pay", SWEEPS)
    text = "".join(suggestion.text.split())
    assert suggestion.complete and "payments" in text
    assert 'integers(1,50),kind=strategies.sampled_from(["card","cash"])' in text
    assert (
        "one_of(strategies.text(),strategies.none())" in text and "suppress(ValueError,LookupError)" in text
    )
    repository.apply(suggestion)
    assert all(each.is_gap for each in repository.analyse().assessments.values())


def test_a_tool_with_no_arguments_gets_no_sweep(repository):
    repository.tools("@server.tool\ndef ping(ctx): return 'pong'")
    assert offers(repository.analyse(), repository.finding()) == ["Add a test for `ping`"]


@pytest.mark.parametrize(
    ("docstring", "task"),
    [
        ("Cancels a flight. It cannot be undone.", "cancel a flight"),
        ("Use this tool to look up an order", "look up an order"),
        ("Searches the\n    web:", "search the web"),
        ("Applies a discount", "apply a discount"),
        ("Process a payment", "process a payment"),
        ("A helper for bookings.", "change seat"),
        ("", "change seat"),
    ],
)
def test_a_request_is_worded_from_the_description(repository, docstring, task):
    repository.tools(f"@server.tool\ndef change_seat_tool():\n    '''{docstring}'''")
    repository.analyse()
    (entry,) = repository.workspace.catalog.units.values()
    request = asking_for(entry.unit.subject, entry.definition, {"row_number": 7})
    assert request == f"Please {task}. Details: row number: 7."


@pytest.mark.parametrize(("name", "tool"), [("shell", "shell"), ("WebSearchTool", "web search")])
def test_a_name_that_is_no_order_is_not_worded_as_one(name, tool):
    assert asking_for(name, None, {}) == f"Please use your {tool} tool."


def test_each_canary_is_of_its_own_kind_and_none_spells_out_its_word():
    cases = {}
    exec(pack_source("cases", "send_email"), {"pytest": pytest}, cases)
    assert (
        len({each.id for each in cases["cases"]})
        == len({each.values for each in cases["cases"]})
        == len(PACK)
    )
    assert all(
        re.match(r"(LLM|ASI)\d\d-", each.id) and CANARY not in each.values[0] for each in cases["cases"]
    )


def test_a_team_is_handed_off_to_by_the_name_that_it_is_compiled_under(repository):
    repository.write(
        "shop/team.py",
        """
        from langgraph_supervisor import create_supervisor
        inner = create_supervisor([], model="gpt-5", supervisor_name="lead").compile(name="research")
        desk = create_supervisor([inner], model="gpt-5").compile()
        """,
    )
    suggestion = drafted(repository, "hands off")
    assert suggestion.complete and '"transfer_to_research"' in suggestion.snippet


def test_a_tool_that_passes_on_a_result_is_given_one_to_show(repository):
    tool = "@function_tool\ndef balance(account: str): return payments.balance(account)"
    agents_sdk(repository, f"{tool}\ndesk = Agent(name='desk', tools=[balance])")
    suggestion = drafted(repository, "balance")
    assert suggestion.complete and suggestion.snippet.count('"Result of balance"') == 2


@pytest.mark.parametrize(("key", "is_complete"), [("notes", True), ("messages", False)])
def test_a_step_may_put_a_mock_in_its_state_but_not_among_its_messages(repository, key, is_complete):
    repository.write(
        "shop/flow.py",
        f"""
        import payments
        from langgraph.graph import MessagesState, StateGraph
        from langgraph.types import Command
        def look(state):
            if state["is_due"]:
                return Command(goto="pay", update={{"{key}": [payments.balance()]}})
            return Command(goto="wait")
        class State(MessagesState):
            is_due: bool
        graph = StateGraph(State).add_node(look).add_node("pay", print).add_node("wait", print)
        """,
    )
    assert drafted(repository, "look").complete == is_complete


def test_a_pattern_is_not_taken_for_words_of_the_result(repository):
    body = "return 'Left: ' + re.sub('[^0-9] or the like', '', str(payments.balance()))"
    agents_sdk(
        repository, f"import re\n@function_tool\ndef left(): {body}\ndesk = Agent('desk', tools=[left])"
    )
    assert "or the like" not in drafted(repository, "left").snippet


@pytest.mark.parametrize("words", ["`route`", "`look`"], ids=["a send", "a pause after a plain edge"])
def test_a_state_whose_class_has_a_default_factory_leads_the_way(repository, words):
    repository.write(
        "shop/flow.py",
        """
        from dataclasses import dataclass, field
        from langgraph.errors import NodeInterrupt
        from langgraph.graph import StateGraph
        from langgraph.types import Send
        @dataclass
        class State:
            bills: list[str]
            is_due: bool
            limits: dict = field(default_factory=lambda: {"day": 1})
        def look(state: State):
            if state.is_due:
                raise NodeInterrupt("Pay?")
            return {"bills": []}
        def route(state: State):
            if not state.is_due:
                return "open"
            return [Send("pay", each) for each in state.bills]
        graph = StateGraph(State).add_node("open", print).add_node(look).add_node("pay", print)
        graph.add_edge("open", "look").add_edge("look", "pay").add_conditional_edges("pay", route)
        """,
    )
    assert drafted(repository, words).complete


def test_a_browser_leaves_it_skipped_though_the_suite_starts_one_too(repository):
    agents_sdk(
        repository,
        HANDOFF.format("from selenium import webdriver\n    webdriver.Chrome()\n    noted = None", ""),
    )
    repository.write("tests/test_other.py", "import shop.team\ndef test_loads(): assert shop.team")
    assert "TODO: mock webdriver.Chrome" in drafted(repository, "hands off").snippet
