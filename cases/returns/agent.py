"""Handles a return. It knows nothing of being recorded or replayed."""

from shop import NoSuchOrderError, find_order, refund


def run(message: str, look_first: bool = True) -> str:
    order_id = message.rsplit(maxsplit=1)[-1]
    try:
        if look_first and (status := find_order(order_id)["status"]) != "delivered":
            return f"{order_id} is {status}, so it cannot be refunded yet."
        refund(order_id)
        return f"{order_id} is now {find_order(order_id)['status']}."
    except NoSuchOrderError:
        return f"I cannot find {order_id}."
