"""A long outage of each dependency in turn, with orders under way, at the default settings."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.chaos import verdict
from tests.chaos.customers import Customers, catalogue
from tests.chaos.rig import Rig
from tests.support.waiting import eventually

RESUMES_WITHIN_S = 15
UNDER_WAY = 6
ACCEPTED, DEFERRED = {"202"}, {"503 with Retry-After"}
# A full disk may have just the room that a tidying freed, and on the production parts it holds only scratch files.
ANSWERS = {"bus": ACCEPTED, "redis": ACCEPTED, "database": DEFERRED, "storage": DEFERRED, "disk": ACCEPTED | DEFERRED}


def outages(folder, *, production, seconds):
    figures, broken = {}, []
    with Rig(folder, production=production) as rig:
        customers, kind = Customers(rig.system), catalogue(folder)[0]
        with customers.site:
            customers.wait_for(customers.place(kind))
            for name, outage in rig.outages.items():
                with ThreadPoolExecutor() as pool:
                    orders = list(pool.map(customers.place, [kind] * UNDER_WAY))
                with outage():
                    answers = _knock(customers, kind, seconds)
                figures[name] = {"answers": sorted(answers)} | _recovery(customers, orders)
                if not answers <= ANSWERS[name]:
                    broken.append(f"with the {name} down, orders were answered {answers}")
                if figures[name].get("resumed_after_s", 0) > RESUMES_WITHIN_S:
                    broken.append(f"work was slow to resume after the {name} came back")
            broken += [f"{count} dead-lettered for {error}" for error, count in verdict.letters(rig.system).items()]
            broken += [f"{rig.restarts} services exited"] * bool(rig.restarts)
            broken += verdict.breaches(rig, customers)
    return figures, broken


def _knock(customers, kind, seconds):
    """How the API answers new orders meanwhile."""
    answers, until = set(), time.monotonic() + seconds
    while time.monotonic() < until:
        response = customers.try_to_place(kind)
        answers.add(f"{response.status_code}{' with Retry-After' * ('Retry-After' in response.headers)}")
        time.sleep(max(min(20, until - time.monotonic()), 0))
    return answers


def _recovery(customers, orders):
    """Work has resumed when an order that the outage held up is published."""
    began = time.monotonic()

    def unpublished():
        return sum(customers.call("GET", f"/v1/orders/{o.id}").json()["status"] != "published" for o in orders)

    figures = {"held_up": (held_up := unpublished())}
    if held_up:
        eventually(lambda: unpublished() < held_up, 300, every_s=0.25)
        figures["resumed_after_s"] = round(time.monotonic() - began, 1)
    for order in customers.placed:
        customers.wait_for(order)
    return figures
