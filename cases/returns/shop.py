"""Stands for a service that is slow, costly or unsafe to call from a pull request."""

ORDERS = {"A17": "delivered", "B20": "shipped"}


class NoSuchOrderError(LookupError):
    pass


def find_order(order_id: str) -> dict[str, str]:
    if order_id not in ORDERS:
        raise NoSuchOrderError(order_id)
    return {"id": order_id, "status": ORDERS[order_id]}


def refund(order_id: str) -> None:
    ORDERS[order_id] = "refunded"


def refund_policy() -> dict[str, int]:
    return {"days": 30}
