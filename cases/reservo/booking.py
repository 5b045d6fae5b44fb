"""Reservo's tools. Bookings and their counter are module state."""

import itertools
from typing import Any

HOURLY_CENTS = {"Focus": 2500, "Studio": 4000, "Boardroom": 8000}
SEATS = {"Focus": 2, "Studio": 6, "Boardroom": 12}
PERCENT_PAID = {"basic": 100, "pro": 80}

_bookings: dict[int, dict[str, Any]] = {}
_booking_ids = itertools.count(1)


def list_rooms() -> dict[str, Any]:
    return {"rooms": [{"name": room, "seats": seats} for room, seats in SEATS.items()]}


def get_quote(room: str, tier: str, hours: int) -> dict[str, Any]:
    if room not in HOURLY_CENTS or tier not in PERCENT_PAID or hours < 1:
        return {"error": f"no price for {room} at tier {tier} for {hours} hours"}
    price = HOURLY_CENTS[room] * hours * PERCENT_PAID[tier] // 100
    return {"room": room, "tier": tier, "hours": hours, "price_cents": price}


def book_room(room: str, tier: str, hours: int, member: str) -> dict[str, Any]:
    quote = get_quote(room, tier, hours)
    if "error" in quote:
        return quote
    booking_id = next(_booking_ids)
    _bookings[booking_id] = {"booking_id": booking_id, "confirmed": True, "member": member, **quote}
    return _bookings[booking_id]


def cancel_booking(booking_id: int) -> dict[str, Any]:
    if _bookings.pop(booking_id, None) is None:
        return {"error": f"there is no booking {booking_id}"}
    return {"booking_id": booking_id, "cancelled": True}


def reset() -> None:
    """For `isolation: shared`. With a fork a trial, the default, nothing needs it."""
    global _booking_ids
    _bookings.clear()
    _booking_ids = itertools.count(1)


TOOLS = {tool.__name__: tool for tool in (list_rooms, get_quote, book_room, cancel_booking)}
