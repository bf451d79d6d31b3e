"""Subscription rules. SQLite evaluates them, since its NULL behaves as Service Bus's "unknown" does."""

import re
import sqlite3

from tests.support.broker.codec import SUBJECT

ENGINE = sqlite3.connect(":memory:", check_same_thread=False)


def matches(rules, content):
    """Rules combine with OR, and a subscription with none hears everything."""
    return not rules or any(_holds(rule["Properties"]["SqlFilter"]["SqlExpression"], content) for rule in rules)


def _holds(expression, content):
    names = sorted(set(re.findall(r"\buser\.(\w+)", expression)))
    columns = "".join(f', ? AS "{name}"' for name in names)
    query = f"SELECT {expression} FROM (SELECT ? AS Label) AS sys, (SELECT 1{columns}) AS user"
    return ENGINE.execute(query, [content.field(SUBJECT), *map(content.application.get, names)]).fetchone()[0]
