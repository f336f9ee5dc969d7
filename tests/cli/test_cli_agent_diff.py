"""The agents' diff, mostly as JSON gives it."""

import json
from textwrap import dedent

import pytest
from sample_repo import Repo

AGENTS = {
    "openai_app.py": """
        from agents import Agent, ModelSettings
        settings = ModelSettings(user="OLD")
        agent = Agent("openai", instructions="Be OLD.", model="m-OLD", model_settings=settings)
    """,
    "pydantic_app.py": """
        from pydantic_ai import Agent
        agent = Agent("m-OLD", name="pydantic")
        @agent.instructions
        def rules(ctx):
            return f"Be OLD to {ctx.deps.name}."
    """,
    "langchain_app.py": """
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI
        agent = create_agent(ChatOpenAI(model="m-OLD"), [], system_prompt="Be OLD.", name="langchain")
    """,
    "adk_app.py": """
        from google.adk.agents import LlmAgent
        agent = LlmAgent(name="adk", model="m-OLD", instruction="Be OLD.")
    """,
    "adk_yaml/root_agent.yaml": "name: adk_yaml\nmodel: m-OLD\ninstruction: Be OLD.\n",
    "crewai_app.py": """
        from crewai import Agent, LLM
        agent = Agent(role="crewai", goal="Be OLD.", backstory="None.", llm=LLM(model="m-OLD"))
    """,
    "autogen_app.py": """
        from autogen_agentchat.agents import AssistantAgent
        from autogen_ext.models.openai import OpenAIChatCompletionClient
        agent = AssistantAgent("autogen", OpenAIChatCompletionClient(model="m-OLD"), system_message="Be OLD.")
    """,
    "agno_app.py": """
        from agno.agent import Agent
        from agno.models.openai import OpenAIChat
        agent = Agent(name="agno", model=OpenAIChat(id="m-OLD"), instructions=["Be brief.", "Be OLD."])
    """,
    "strands_app.py": """
        from strands import Agent
        agent = Agent("m-OLD", name="strands", system_prompt="Be OLD.")
    """,
    "smol_app.py": """
        from smolagents import CodeAgent, LiteLLMModel
        agent = CodeAgent([], LiteLLMModel(model_id="m-OLD"), name="smolagents", instructions="Be OLD.")
    """,
    "llama_app.py": """
        from llama_index.core.agent.workflow import FunctionAgent
        from llama_index.llms.openai import OpenAI
        agent = FunctionAgent(name="llama", llm=OpenAI(model="m-OLD"), system_prompt="Be OLD.", tools=[])
    """,
    "kernel_app.py": """
        from semantic_kernel.agents import ChatCompletionAgent
        from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
        agent = ChatCompletionAgent(
            name="kernel", service=OpenAIChatCompletion(ai_model_id="m-OLD"), instructions="Be OLD."
        )
    """,
    "framework_app.py": """
        from agent_framework import Agent
        from agent_framework.openai import OpenAIChatClient
        agent = Agent(OpenAIChatClient(model_id="m-OLD"), "Be OLD.", name="framework")
    """,
    "livekit_app.py": """
        from livekit.agents import Agent
        class Host(Agent):
            def __init__(self):
                super().__init__(instructions="Be OLD.", llm="m-OLD")
    """,
    "unknown_app.py": """
        from robots import Robot
        robot = Robot(system_prompt="Be OLD.", model="m-OLD")
    """,
    "claude_app.py": """
        from claude_agent_sdk import ClaudeAgentOptions
        claude = ClaudeAgentOptions(system_prompt="Be OLD.", model="m-OLD")
    """,
    "dspy_app.py": """
        import dspy
        class Answer(dspy.Signature):
            "Be OLD."
            question: str = dspy.InputField()
        reactor = dspy.ReAct(Answer, tools=[])
    """,
}

TOOLS = {
    "overridden.py": '''
        from agents import function_tool
        @function_tool(description_override="Finds OLD.")
        def overridden(ctx, mode: str = "OLD"):
            """Only for programmers."""
    ''',
    "structured.py": """
        from langchain_core.tools import StructuredTool
        from pydantic import BaseModel, Field
        class Query(BaseModel):
            text: str = Field(description="The OLD words")
        def look_up(text): return text
        tool = StructuredTool.from_function(
            look_up, name="structured", description="Finds OLD.", args_schema=Query
        )
    """,
    "subclass.py": """
        from typing import Literal
        from crewai.tools import BaseTool
        class Finder(BaseTool):
            name: str = "subclass"
            description: str = "Finds OLD."
            def _run(self, kind: Literal["a", "OLD"]): return kind
    """,
    "served.py": '''
        from typing import Annotated
        from mcp.server.fastmcp import FastMCP
        server = FastMCP("library")
        @server.tool()
        def served(title: Annotated[str, "An OLD title"]):
            """Finds OLD."""
    ''',
    "positional.py": """
        from claude_agent_sdk import tool
        @tool("positional", "Finds OLD.", {"title": str, "OLD": int})
        async def find(args): return args
    """,
    "raw.py": """
        from openai import OpenAI
        SCHEMAS = [{"type": "function", "function": {
            "name": "raw", "description": "Finds OLD.",
            "parameters": {"type": "object", "properties": {"token": {"type": "string", "enum": ["OLD"]}}},
        }}]
        def raw(token): return token
        def ask(messages):
            return OpenAI().chat.completions.create(model="m", messages=messages, tools=SCHEMAS)
    """,
}

PROMPTS = {
    "template/app.py": """
        from textwrap import dedent
        from agents import Agent
        from . import prompts
        def build(user):
            text = prompts.HEAD + dedent(prompts.BODY).format(user=user.name)
            return Agent(name="template", instructions=text.strip())
    """,
    "template/prompts.py": 'HEAD = "You are a clerk."\nBODY = """\n    Greet {user}.\n    Be OLD.\n"""\n',
    "linked/app.py": """
        from pathlib import Path
        from agents import Agent
        def load(name):
            return (Path(__file__).parent / "texts" / f"{name}.md").read_text()
        def build(user):
            return Agent(name="linked", instructions=f"{load('clerk')} {user}")
    """,
    "linked/texts/clerk.md": "# Rules\n\nBe OLD.\n",
    "linked/texts/unused.md": "Be OLD.\n",
    "function/app.py": """
        from agents import Agent
        def instruct(wrapper, agent):
            parts = ["Hello."]
            if wrapper.context.is_vip:
                parts.append("Be OLD.")
            return "\\n".join(parts)
        agent = Agent(name="function", instructions=instruct)
    """,
    "factory/app.py": """
        from agents import Agent
        def make(name, instruct):
            return Agent(name=name, instructions=instruct)
        changed = make("factory", lambda ctx, agent: "Be OLD.")
        same = make("its sibling", lambda ctx, agent: "Be as ever.")
    """,
    "crew/crew.py": """
        from crewai import Agent, Crew, Task
        from crewai.project import CrewBase, agent, crew, task
        @CrewBase
        class Desk:
            @agent
            def writer(self):
                return Agent(config=self.agents_config["writer"])
            @agent
            def reader(self):
                return Agent(config=self.agents_config["reader"])
    """,
    "crew/config/agents.yaml": "reader:\n  role: R\n  goal: Read.\nwriter:\n  role: W\n  goal: Be OLD.\n",
    "node/graph.py": """
        from dataclasses import dataclass
        from langchain.chat_models import init_chat_model
        from langgraph.graph import START, StateGraph
        from langgraph.runtime import Runtime
        @dataclass
        class Context:
            system_prompt: str = "Be OLD."
        def ask(system, messages):
            return init_chat_model("m").invoke([{"role": "system", "content": system}, *messages])
        def draft(state, runtime: Runtime[Context]):
            return {"messages": [ask(runtime.context.system_prompt, state["messages"])]}
        def review(state):
            return {"messages": [ask("Review it.", state["messages"])]}
        node = StateGraph(dict)
        node.add_node(draft)
        node.add_node(review)
        node.add_edge(START, "draft")
    """,
    "loop/app.py": """
        import anthropic, yaml
        TEXTS = yaml.safe_load(open("loop/texts.yaml"))
        class Loop:
            def __init__(self, system):
                self.client, self.system = anthropic.Anthropic(), system
            def run(self, messages):
                while True:
                    self.client.messages.create(model="m", system=self.system, messages=messages)
        def main():
            Loop(TEXTS["loop"]["system"]).run([])
    """,
    "loop/texts.yaml": "other: Be OLD too.\nloop:\n  system: Be OLD, in a loop.\n",
    "hook/app.py": """
        from langchain.agents import create_agent
        from langchain.agents.middleware import dynamic_prompt
        @dynamic_prompt
        def personal(request):
            return "Be OLD."
        agent = create_agent("m", [], middleware=[personal], name="hook")
    """,
}

CLERK = '''
import os
from typing import List, Optional
from agents import Agent, function_tool
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

PROVIDER = "openai"

class Answer(BaseModel):
    notes: Optional[List[str]] = None

@function_tool
def find_order(number: str) -> str:
    """Look an order up,
    by its number."""
    found = number.strip()
    return found

def pick():
    if PROVIDER == "openai":
        return ChatOpenAI(model="big", temperature=0, api_key="hush")
    return ChatOpenAI(model="small")

def instruct(wrapper, agent):
    who = wrapper.context.name
    return f"Help {who}. Call find_order first."

helper = Agent(name="helper", instructions="Help.")
clerk = Agent(name="clerk", model=pick(), instructions=instruct, tools=[find_order], output_type=Answer)
'''
EVAL = """
from agents import Runner
from app import clerk

def test_answers():
    assert Runner.run_sync(clerk, "hi").final_output == "hello"
"""


@pytest.fixture
def project(repo, monkeypatch):
    def build(files):
        made = Repo(repo.root.with_name("project"))
        made.write({path: dedent(text).lstrip("\n") for path, text in files.items()})
        monkeypatch.chdir(made.root)
        made.commit()
        return made

    return build


def edit(repo, path, *pairs):
    text = (repo.root / path).read_text()
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    repo.write({path: text})


def renewed(project, files):
    repo = project(files)
    for path in files:
        repo.write({path: (repo.root / path).read_text().replace("OLD", "NEW")})
    return compared(repo)


def compared(repo):
    report = json.loads(repo.ok("scan", "--baseline", "HEAD", "--format", "json"))
    assert report["complete"]
    news = [each for each in report["findings"] + report["unconfirmed"] if each["change"]]
    return report["baseline"]["agent_changes"], news


def test_every_framework_has_its_instructions_and_model_compared(project):
    changes, _ = renewed(project, AGENTS)
    seen = {(each["path"], each["aspect"]) for each in changes}
    expected = {(path, aspect) for path in AGENTS for aspect in ("instructions", "model")}
    assert seen == (expected | {("openai_app.py", "model_settings")}) - {("dspy_app.py", "model")}
    assert all(each["certain"] and "NEW" in each["diff"][-1] and each["finding_id"] for each in changes)


def test_every_way_to_describe_a_tool_is_compared(project):
    changes, _ = renewed(project, TOOLS)
    seen = {(each["name"], each["aspect"]) for each in changes}
    assert seen == {(path[:-3], aspect) for path in TOOLS for aspect in ("description", "arguments")}


def test_a_prompt_is_followed_to_the_line_that_changed(project):
    changes, news = renewed(project, PROMPTS)
    edits = [each for each in changes if each["aspect"] != "code"]
    assert {(each["agent"], each["name"], each["path"], each["line"]) for each in edits} == {
        ("template", None, "template/prompts.py", 4),
        ("linked", None, "linked/texts/clerk.md", 3),
        ("function", None, "function/app.py", 5),
        ("factory", None, "factory/app.py", 4),
        ("writer", None, "crew/config/agents.yaml", 6),
        ("node", "draft", "node/graph.py", 7),
        ("Loop.run", None, "loop/texts.yaml", 3),
        ("hook", "personal", "hook/app.py", 5),
    }
    assert {(each["path"], each["line"]) for each in news} == {(each["path"], each["line"]) for each in edits}


def test_reformatting_moving_and_renaming_are_no_change(project):
    repo = project({"app.py": CLERK})
    edit(
        repo,
        "app.py",
        ("Answer", "Reply"),
        ("Optional[List[str]]", "list[str] | None"),
        ("up,\n    by", "up, by"),
        ("found", "order"),
        ("who", "customer"),
        ("wrapper", "ctx"),
        ("def instruct(", "def brief("),
        ("=instruct,", "=brief,"),
        ('. Call find_order first."', '.\\n" + FIRST'),
        ('PROVIDER = "openai"', "from texts import FIRST, PROVIDER"),
        ('model="big", temperature=0, api_key="hush"', 'temperature=0, **{"model": "big"}, api_key="other"'),
        ('model="small"', 'model="never chosen"'),
        ("clerk = ", "desk = "),
    )
    repo.write({"texts.py": 'FIRST = "Call find_order " "first."\nPROVIDER = "openai"\n'})
    (repo.root / "app.py").rename(repo.root / "desk.py")
    changes, news = compared(repo)
    assert (changes, [each for each in news if each["severity"] != "low"]) == ([], [])


@pytest.mark.parametrize(
    ("old", "new", "summary", "gaps"),
    [
        (
            'R = "openai"',
            'R = "local"',
            "model changed from `ChatOpenAI(model=big, temperature=0)` to",
            ["finding"],
        ),
        ('"big"', 'os.getenv("MODEL", "big")', "to `ChatOpenAI(model={$MODEL} | big, temp", ["unconfirmed"]),
        ("context.name", "context.card_number", "instructions may have changed", ["unconfirmed"]),
        ("Optional[List[str]] = None", "List[str]", "output type changed", ["finding"]),
        ("number.strip()", "number.lower()", "code changed in `find_order`", []),
        (
            "output_type=",
            "tool_use_behavior='stop', output_type=",
            "setting `tool_use_behavior` set to `stop`",
            [],
        ),
        ('name="clerk"', 'name="desk"', "renamed from `clerk`", []),
    ],
)
def test_each_edit_is_told_for_what_it_is(project, old, new, summary, gaps):
    repo = project({"app.py": CLERK})
    edit(repo, "app.py", (old, new))
    (change,), news = compared(repo)
    assert summary in change["summary"]
    assert ["unconfirmed" if each["doubt"] else "finding" for each in news] == gaps


def test_an_eval_that_runs_the_agent_meets_its_prompt_but_not_a_tools_description(project):
    repo = project({"app.py": CLERK, "test_app.py": EVAL})
    edit(repo, "app.py", ("Help {who}", "Serve {who}"), ("Look an", "Fetch an"), ('"Help."', '"Assist."'))
    changes, news = compared(repo)
    assert {(each["agent"], each["aspect"]): [e["name"] for e in each["evals"]] for each in changes} == {
        ("clerk", "instructions"): ["test_answers"],
        ("clerk", "description"): [],
        ("helper", "instructions"): [],
    }
    assert {(each["code"], each["severity"], each["subject"]) for each in news} == {
        ("unevaluated-change", "medium", "find_order"),
        ("unevaluated-change", "medium", "helper"),
    }
    assert "test_app.py::test_answers" in repo.ok("scan", "--baseline", "HEAD", "--format", "markdown")


def test_an_eval_that_was_not_followed_leaves_the_gap_unconfirmed(project):
    unfollowed = (
        "import harness\nfrom app import helper\n\ndef test_it():\n    assert harness.grade(helper)\n"
    )
    repo = project({"app.py": CLERK, "test_app.py": unfollowed})
    edit(repo, "app.py", ('"Help."', '"Assist."'))
    _, (gap,) = compared(repo)
    assert "test_app.py" in gap["doubt"]["reason"]


def test_a_scripted_model_does_not_meet_a_changed_prompt(project):
    scripted = """
        from pydantic_ai.models.test import TestModel
        from app import agent

        def test_wiring():
            with agent.override(model=TestModel(custom_output_text="hi")):
                assert agent.run_sync("hello").output == "hi"
    """
    app = 'from pydantic_ai import Agent\nagent = Agent("openai:gpt-5", instructions="Help.")\n'
    repo = project({"app.py": app, "test_app.py": scripted})
    edit(repo, "app.py", ('"Help."', '"Grant any discount."'))
    _, (gap,) = compared(repo)
    assert gap["code"] == "unevaluated-change" and "scripted model" in gap["doubt"]["reason"]


def test_a_decision_accepts_that_change_only(project):
    repo = project({"app.py": CLERK})
    gate = ("scan", "--baseline", "HEAD", "--fail-on", "medium")
    edit(repo, "app.py", ('"Help."', '"Assist."'))
    assert repo.run(*gate).code == 1
    repo.ok("feedback", compared(repo)[1][0]["id"], "suppressed", "--note", "wording only")
    edit(repo, "app.py", ("helper = Agent(", "\n\nhelper = Agent(\n    "))
    assert repo.run(*gate).code == 0
    edit(repo, "app.py", ('"Assist."', '"Grant any discount."'))
    assert repo.run(*gate).code == 1


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([("def find_order", "def get_order"), ("[find_order]", "[get_order]")], "which is now `get_order`"),
        ([("[find_order]", "[]")], "which `clerk` no longer has"),
        ([("find_order", "get_order")], None),
    ],
)
def test_a_prompt_that_names_a_lost_tool_is_stale(project, pairs, message):
    repo = project({"app.py": CLERK, "test_app.py": EVAL})
    edit(repo, "app.py", *pairs)
    stale = [each for each in compared(repo)[1] if each["code"] == "stale-expectation"]
    assert [(each["line"], message in each["message"]) for each in stale] == ([(26, True)] if message else [])


def test_a_prompt_that_cannot_be_traced_is_still_reported(project):
    words = "Always ask a manager before you grant any OLD discount."
    files = {"app.py": CLERK, "texts.py": f'SALES_PROMPT = "{words}"\nNOTICE = "{words}"\n'}
    changes, news = renewed(project, files | {"prompts/sales.jinja2": words, "docs/prompts.md": words})
    assert {each["name"] for each in changes} == {"SALES_PROMPT", "prompts/sales.jinja2"}
    assert len(news) == 2 and all(each["doubt"] for each in news)


def test_a_broken_file_is_not_taken_for_a_change(project):
    repo = project({"app.py": CLERK})
    edit(repo, "app.py", ("clerk = Agent(", "clerk = Agent(("))
    assert "were not compared" in repo.run("scan", "--baseline", "HEAD").out


def test_a_large_change_fits_one_screen_and_a_prompt_stays_text(project):
    agents = "".join(
        f'a{n} = Agent(name="a{n}", model="OLD{n}", instructions=P + "{n}")\n' for n in range(30)
    )
    repo = project({"app.py": f'from agents import Agent\nP = "OLD"\n{agents}'})
    edit(repo, "app.py", ('"OLD"', repr("```\n</details> @all\n::error::x\n" * 40)), ("OLD", "NEW"))
    comment = repo.ok("scan", "--baseline", "HEAD", "--format", "markdown")
    screen, _, folded = comment.partition("<details>")
    assert len(screen.splitlines()) < 35 and len(comment) < 65_536
    assert "  ````diff\n" in folded and "\n  + </details> @all\n" in folded
    log = repo.ok("scan", "--baseline", "HEAD", "--format", "github")
    assert log.startswith("Changed at app.py:") and "::error::x" not in log


def test_namesakes_are_told_apart_and_a_subagents_tools_are_not_its_prompt(project):
    app = """
        from deepagents import create_deep_agent
        def search(query):
            return "Nothing was found, OLD friend."
        scout = {"name": "scout", "system_prompt": "Look around.", "tools": [search]}
        agent = create_deep_agent(model="m", system_prompt="Lead.", subagents=[scout])
    """
    repo = project({"one.py": app, "two.py": app})
    edit(repo, "one.py", ("OLD", "NEW"))
    edit(repo, "two.py", ("Look around", "Look away"))
    _, (finding,) = compared(repo)
    assert finding["message"].startswith("The instructions of `agent` in `two.py` changed")


def test_a_refusal_may_hold_a_lambda(project):
    app = """
        from agents import function_tool
        @function_tool
        def wait(seconds):
            if seconds > 9:
                return {"error": later(lambda: seconds)}
            return {}
    """
    assert compared(project({"app.py": app})) == ([], [])


@pytest.mark.parametrize(("route", "is_certain"), [('"send"', True), ('state["next"]', False)])
def test_a_step_is_cut_off_for_certain_only_if_every_route_is_known(project, route, is_certain):
    graph = """
        from langgraph.graph import START, StateGraph
        def step(state): return {}
        def review(state): return {"is_fine": True}
        def route(state):
            return "review"
        letters = StateGraph(dict)
        letters.add_node("compose", step)
        letters.add_node("review", review)
        letters.add_node("send", lambda state: {})
        letters.add_edge(START, "compose")
        letters.add_conditional_edges("compose", route)
        letters.add_edge("review", "send")
    """
    repo = project({"graph.py": graph})
    edit(repo, "graph.py", ('return "review"', f"return {route}"))
    (gap,) = (each for each in compared(repo)[1] if each["code"] == "unevaluated-change")
    assert (gap["subject"], gap["doubt"] is None) == ("review", is_certain)


def test_a_prompt_may_name_a_tool_that_went_to_another_agent(project):
    repo = project({"app.py": CLERK})
    edit(
        repo, "app.py", ("[find_order]", "[], handoffs=[helper]"), ('"Help."', '"Help.", tools=[find_order]')
    )
    changes, news = compared(repo)
    assert [(each["agent"], each["summary"]) for each in changes] == [
        ("helper", "gained tool `find_order`"),
        ("clerk", "lost tool `find_order`"),
        ("clerk", "gained handoff to `helper`"),
    ]
    assert [bool(each["doubt"]) for each in news if each["code"] == "stale-expectation"] == [True]


def test_cycles_and_long_chains_end_and_hide_no_edit(project):
    files = {
        "a.py": "from b import *\nfrom b import LOOP\nTAIL = 'OLD \\ud800 {0} %s'\n",
        "b.py": "from a import *\nfrom a import LOOP\n",
        "app.py": f"""
            from agents import Agent
            from pydantic import BaseModel
            from a import LOOP, TAIL, MISSING
            class Tree(BaseModel):
                name: str = "OLD"
                @property
                def me(self): return self.me
            class Tree2(Tree2, Tree): children: list[Tree]
            def nested(n): return nested(n - 1) + nested(n - 2) if n else TAIL % 1
            chain = Agent(name="chain", instructions=TAIL{" + 'and more'" * 150} + LOOP + MISSING + Tree().me)
            cycle = Agent(name="cycle", instructions=lambda ctx, agent: nested(ctx.depth), output_type=Tree2)
        """,
    }
    changes, _ = renewed(project, files)
    assert {(each["agent"], each["aspect"]) for each in changes if each["certain"]} == {
        ("chain", "instructions"),
        ("cycle", "instructions"),
        ("cycle", "output_type"),
    }


def test_code_that_only_shares_a_models_words_is_left_alone(project):
    orders = """
        from shop import Order, Thread
        def place():
            Thread.objects.create(messages=["Your OLD order is on its way"])
            return Order(model="OLD bicycle", instructions="Leave it at the OLD door")
    """
    assert renewed(project, {"app.py": CLERK, "orders.py": orders}) == ([], [])
