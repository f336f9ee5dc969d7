from contextlib import suppress
from typing import Literal

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from shop import CALLS, cancel_order, check_stock, refund


class State(MessagesState):
    call: tuple
    tier: str


def plan(state: State) -> dict:
    name, arguments = state["call"]
    return {"messages": [AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "1"}])]}


def after_tools(state: State) -> str:
    if "manager" in state["messages"][-1].content:
        return "review"
    if state["messages"][-1].name == "check_stock":
        return "offer"
    return END


def offer(state: State) -> Command[Literal["review", "__end__"]]:
    if "sold_out" in state["messages"][-1].content:
        return Command(goto="review", update={"tier": "waiting"})
    return Command(goto=END)


def review(state: State) -> dict:
    if state["tier"] == "waiting":
        return {"tier": "notified"}
    answer = interrupt("Approve?")
    return {"tier": answer}


builder = StateGraph(State)
builder.add_node("plan", plan)
builder.add_node("tools", ToolNode([tool(refund), tool(check_stock), tool(cancel_order)]))
builder.add_node("offer", offer)
builder.add_node("review", review)
builder.add_edge(START, "plan")
builder.add_edge("plan", "tools")
builder.add_conditional_edges("tools", after_tools, ["review", "offer", END])
graph = builder.compile()


def run(callbacks):
    for call in CALLS:
        with suppress(ValueError):
            graph.invoke({"messages": ["CANARY help"], "call": call, "tier": ""}, {"callbacks": callbacks})
