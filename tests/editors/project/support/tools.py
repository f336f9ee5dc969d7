from langchain.agents import create_agent
from langchain_core.tools import tool


@tool
def delete_account(user: str) -> str:
    """Delete a customer's account."""
    return f"deleted {user}"


@tool
def refund(amount: int) -> str:
    """Refund money to the customer."""
    if amount <= 0:
        raise ValueError("amount must be positive")
    if amount > 1000:
        raise PermissionError("a manager must approve this")
    return "refunded"


support = create_agent("openai:gpt-5", tools=[refund, delete_account])
