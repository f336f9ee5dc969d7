"""The tools that each traced application has, and the calls that its scripted model makes."""

import json

STOCK = {"mug": 3, "lamp": 0}


def refund(order_id: str, amount: float, reason: str = "") -> str:
    """Refund an order."""
    if amount <= 0:
        return "Error: the amount must be positive"
    if amount > 500:
        return f"Order {order_id} needs a manager"
    return f"Refunded {amount} for {order_id}"


def check_stock(item: str) -> dict:
    """Look an item up."""
    if item not in STOCK:
        return {"status": "error", "message": f"No such item: {item}"}
    if STOCK[item] == 0:
        return {"status": "sold_out", "item": item}
    return {"status": "ok", "count": STOCK[item]}


def cancel_order(order_id: str, mode: str = "soft") -> str:
    """Cancel an order."""
    if not order_id.startswith("A"):
        raise ValueError(f"Bad order id {order_id}")
    if order_id.endswith("9"):
        raise ValueError("The order has shipped")
    if mode == "hard":
        return json.dumps({"deleted": order_id})
    return json.dumps({"cancelled": order_id})


CALLS = [
    ("refund", {"order_id": "A1", "amount": 20, "reason": "CANARY it broke"}),
    ("refund", {"order_id": "A2", "amount": 35.5}),
    ("refund", {"order_id": "A3", "amount": 912.5, "reason": "CANARY never came"}),
    ("refund", {"order_id": "A4", "amount": -1}),
    ("check_stock", {"item": "mug"}),
    ("check_stock", {"item": "lamp"}),
    ("check_stock", {"item": "lamp"}),
    ("check_stock", {"item": "CANARY"}),
    ("cancel_order", {"order_id": "A1"}),
    ("cancel_order", {"order_id": "A2", "mode": "hard"}),
    ("cancel_order", {"order_id": "CANARY"}),
    ("cancel_order", {"order_id": "A9"}),
    ("cancel_order", {"order_id": "A19"}),
]
