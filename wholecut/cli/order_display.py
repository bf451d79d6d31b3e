"""Orders and timelines on a terminal."""

from datetime import datetime

from rich.console import Console
from rich.table import Table

from wholecut.cli.client import Json


def print_orders(page: Json) -> None:
    console = _console()
    table = Table("id", "status", "created", "error", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for order in page["orders"]:
        created = f"{datetime.fromisoformat(order['created_at']).astimezone():%Y-%m-%d %H:%M}"
        table.add_row(order["id"], _status(order), created, (order["error"] or {}).get("code"))
    console.print(table if page["orders"] else "No orders.")
    if page["next_cursor"]:
        console.print(f"More: --cursor {page['next_cursor']}")


def print_order(order: Json, events: list[Json]) -> None:
    console = _console()
    console.print(f"{order['id']} {_status(order)}", style="bold")
    if order["error"]:
        console.print("error: {message} ({code})".format(**order["error"]))
    for note in order["notes"]:
        console.print(f"note: {note['message']}")
    for kind, url in (order["outputs"] or {}).items():
        if url:
            console.print(f"{kind}: {url}", soft_wrap=True)
    table = Table("after", "service", "event", "", box=None, pad_edge=False)
    for event in events:
        after = datetime.fromisoformat(event["time"]) - datetime.fromisoformat(order["created_at"])
        detail = ", ".join(f"{name} {value}" for name, value in event["detail"].items() if name != "message")
        table.add_row(f"{after.total_seconds():.2f} s", event["service"], event["type"], detail)
    console.print(table)


def _status(order: Json) -> str:
    return f"{order['status']} (stalled)" if order["stalled"] else str(order["status"])


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)  # users' text stays text
