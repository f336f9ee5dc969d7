"""A unit for each way of calling one. The default run checks the call, and conformance runs it for real."""

from textwrap import dedent, indent
from typing import NamedTuple

from evalgap.files import Disk
from evalgap.suggestions import suggest
from evalgap.suggestions.available import unit_test_title
from evalgap.workspace import Workspace


class Case(NamedTuple):
    library: str
    """Its key among the conformance run's releases."""
    source: str
    call: str
    requirements: str = ""


def pay(header, kind="def", first="", footer="", margin=""):
    body = f"""
        {kind} pay({first}amount: int) -> str:
            '''Pays.

            Args:
                amount: How much.
            '''
            if amount < 0:
                raise ValueError("negative amount")
            return "paid"
    """
    return dedent(header).rstrip() + indent(dedent(body), margin) + footer


LANGCHAIN = "from langchain_core.tools import tool\n@tool"
INJECTED = "from langchain_core.stores import BaseStore\n" + LANGCHAIN
OPENAI = "from agents import RunContextWrapper, function_tool\n@function_tool"
FASTMCP = "from fastmcp import FastMCP\nserver = FastMCP('shop')\n@server.tool"
ADK_TOOL = "from google.adk import Agent\nfrom google.adk.tools import BaseTool, FunctionTool\n"
MIDDLEWARE = """
    from langchain.agents.middleware import before_model

    @before_model(can_jump_to=["end"])
    def limit(current, runtime):
        if len(current["messages"]) > 3:
            return {"jump_to": "end"}
        return None
"""
GRAPH = """
    from typing import TypedDict
    from langgraph.graph import END, START, StateGraph

    class State(TypedDict, total=False):
        order: str
        status: str

    def build_graph(limit: int):
        async def check(state: State):
            if not state.get("order"):
                return {"status": "Error: no order"}
            return {"status": "checked"}

        def route(state: State):
            return "check" if state.get("status") == "retry" else END

        builder = StateGraph(State)
        builder.add_node("check", check)
        builder.add_edge(START, "check")
        builder.add_conditional_edges("check", route)
        return builder
"""
CASES = {
    "langchain": Case("langchain", pay(LANGCHAIN), 'pay.invoke({"amount": -1})'),
    "langchain async": Case("langchain", pay(LANGCHAIN, "async def"), 'run(pay.ainvoke({"amount": -1}))'),
    "langchain mock": Case("langchain", pay(INJECTED, first="store: BaseStore, "), "pay.func(store="),
    "langchain async mock": Case(
        "langchain", pay(INJECTED, "async def", "store: BaseStore, "), "pay.coroutine("
    ),
    "langchain middleware": Case("langchain", MIDDLEWARE, "limit.before_model("),
    "langchain async middleware": Case(
        "langchain", MIDDLEWARE.replace("def ", "async def "), "limit.abefore_model("
    ),
    "langchain prompt": Case(
        "langchain",
        """
        from langchain.agents.middleware import ModelRequest, dynamic_prompt

        @dynamic_prompt
        def prompt(request: ModelRequest) -> str:
            if request.runtime.context.is_expert:
                return "Answer in depth."
            return "Answer simply."
        """,
        "prompt.wrap_model_call(",
    ),
    "langgraph builder": Case("langchain", GRAPH, 'graph.branches["check"]["route"].path.func('),
    "langgraph compiled": Case(
        "langchain",
        GRAPH.replace("return builder", "return builder.compile()"),
        'graph.nodes["check"].bound.afunc(',
    ),
    "crewai": Case("crewai", pay("from crewai.tools import tool\n@tool('Pay')"), "pay.run(amount=-1)"),
    "openai": Case("openai_agents", pay(OPENAI), "pay.__wrapped__(amount=-1)", "openai-agents>=0.17"),
    "openai older": Case("openai_agents_older", pay(OPENAI), "pay.on_invoke_tool(", "openai-agents==0.17.*"),
    "openai older context": Case(
        "openai_agents_older",
        pay(OPENAI, first="ctx: RunContextWrapper, "),
        "pay.on_invoke_tool(",
        "openai-agents<0.18",
    ),
    "openai guardrail": Case(
        "openai_agents",
        """
        from agents import Agent, GuardrailFunctionOutput, input_guardrail

        @input_guardrail
        def screen(ctx, agent, request: str):
            if "password" in request:
                return GuardrailFunctionOutput(output_info="secret", tripwire_triggered=True)
            return GuardrailFunctionOutput(output_info=None, tripwire_triggered=False)

        agent = Agent(name="desk", input_guardrails=[screen])
        """,
        "screen.guardrail_function(",
    ),
    "fastmcp": Case("fastmcp", pay(FASTMCP), "pay(amount=-1)", "fastmcp>=2.12"),
    "fastmcp 2": Case("fastmcp_2", pay(FASTMCP), "pay.fn(amount=-1)", "fastmcp>=2.12,<3"),
    "mcp beside fastmcp 2": Case(
        "mcp_1",
        pay("from mcp.server.fastmcp import FastMCP\nserver = FastMCP('shop')\n@server.tool()"),
        "pay(amount=-1)",
        "fastmcp>=2.12,<3",
    ),
    "agno": Case("agno", pay("from agno.tools import tool\n@tool"), "pay.entrypoint(amount=-1)"),
    "agno toolkit": Case(
        "agno",
        pay(
            """
            from agno.tools import Toolkit
            class Shop(Toolkit):
                def __init__(self):
                    super().__init__(name="shop", tools=[self.pay])
            """,
            first="self, ",
            margin="    ",
        ),
        "shop.pay(amount=-1)",
    ),
    "agno retry": Case(
        "agno",
        pay("from agno.exceptions import RetryAgentRun\nfrom agno.tools import tool\n@tool").replace(
            "ValueError", "RetryAgentRun"
        ),
        "pytest.raises(RetryAgentRun",
    ),
    "agno context": Case(
        "agno",
        """
        from agno.run import RunContext
        from agno.tools import tool

        @tool
        def add_item(run_context: RunContext, item: str) -> str:
            if item in run_context.session_state["items"]:
                return "Error: duplicate"
            run_context.session_state["items"].append(item)
            return f"added {item}"
        """,
        "RunContext(",
    ),
    "adk function": Case("google_adk", pay(ADK_TOOL + "@FunctionTool"), "pay.func(amount=-1)"),
    "adk node": Case(
        "google_adk",
        pay(
            "from google.adk import Workflow\nfrom google.adk.workflow import node\n@node",
            footer="flow = Workflow(name='flow', edges=[('START', pay)])",
        ),
        "pay._func(amount=-1)",
    ),
    "adk class": Case(
        "google_adk",
        ADK_TOOL
        + dedent("""
        class Pay(BaseTool):
            def __init__(self):
                super().__init__(name="pay", description="Pays.")
            async def run_async(self, *, args: dict, tool_context):
                if not args.get("amount"):
                    return {"error": "no amount"}
                return {"status": "paid"}
        agent = Agent(name="desk", tools=[Pay()])
        """),
        "pay.run_async(",
    ),
    "agent framework tool": Case(
        "agent_framework",
        pay("from agent_framework import tool\n@tool(approval_mode='always_require')"),
        "pay(amount=-1)",
    ),
    "agent framework executors": Case(
        "agent_framework",
        """
        from agent_framework import Executor, WorkflowBuilder, WorkflowContext, executor, handler

        @executor(id="shout")
        async def shout(text: str, ctx: WorkflowContext[str]) -> None:
            if not text:
                raise ValueError("nothing to shout")
            await ctx.send_message(text.upper())

        class Printer(Executor):
            @handler
            async def show(self, text: str, ctx: WorkflowContext[None, str]) -> None:
                if text == "X":
                    raise ValueError("not printable")
                await ctx.yield_output(text)

        flow = WorkflowBuilder(start_executor=shout).add_edge(shout, Printer(id="printer")).build()
        """,
        "shout._original_func(",
    ),
    "pydantic ai": Case(
        "pydantic_ai",
        pay("from pydantic_ai import Agent\nagent = Agent()\n@agent.tool_plain"),
        "pay(amount=-1)",
    ),
    "pydantic ai object": Case(
        "pydantic_ai", pay("from pydantic_ai import Tool\n@Tool"), "pay.function(amount=-1)"
    ),
    "dspy": Case("dspy", pay("import dspy\n@dspy.Tool"), "pay.func(amount=-1)"),
    "llama index": Case(
        "llama_index",
        pay("from llama_index.core.tools import FunctionTool\n@FunctionTool.from_defaults"),
        "pay.fn(amount=-1)",
    ),
    "claude": Case(
        "claude_sdk",
        """
        from claude_agent_sdk import tool

        @tool("pay", "Pays.", {"amount": int})
        async def pay(args: dict):
            if args["amount"] < 0:
                raise ValueError("negative amount")
            return {"content": [{"type": "text", "text": "paid"}]}
        """,
        "pay.handler(",
    ),
    "strands": Case("strands", pay("from strands import tool\n@tool"), "pay(amount=-1)"),
    "smolagents": Case("smolagents", pay("from smolagents import tool\n@tool"), "pay(amount=-1)"),
}


def drafted(case, root, module="app"):
    """Writes the case, and then the unit tests for each of its findings. Gives those suggestions."""
    (root / f"{module}.py").write_text(dedent(case.source))
    (root / "requirements.txt").write_text(case.requirements)
    (root / "tests").mkdir()
    workspace, written = Workspace(Disk(root)), []
    for wanted in workspace.analyse().findings:
        analysis = workspace.analyse()
        for finding in (each for each in analysis.findings if each.id == wanted.id):
            if unit_test_title(analysis, finding):
                written.append(suggestion := suggest(workspace, analysis, finding, limit=1)[0])
                (root / suggestion.path).write_text(suggestion.text, encoding="utf-8")
                workspace.refresh()
    return written
