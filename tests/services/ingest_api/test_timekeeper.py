from services.ingest_api import timekeeper
from services.ingest_api.lifecycle import Stalled, Unstalled
from tests.support.api import change, place, publish, show
from tests.support.waiting import eventually
from wholecut.db.columns import now


def test_an_order_is_aborted_when_its_deadline_passes(alice, parts):
    parts.lifetime.start("deadlines", lambda: timekeeper.run(parts))
    patient, hurried = place(alice, deadline_s=3600), place(alice, deadline_s=0.2)
    error = eventually(lambda: show(alice, hurried)["error"], timeout_s=25)  # sooner than the poll
    assert error["code"] == "deadline_exceeded"
    assert show(alice, patient)["status"] == "queued"
    assert show(alice, patient)["deadline_at"]


def test_a_published_order_has_no_deadline(alice, parts):
    publish(parts, order_id := place(alice, deadline_s=1e-6))
    assert timekeeper.abort_overdue(parts) is None
    assert show(alice, order_id)["status"] == "published"


def test_a_stalled_order_waits_for_its_operator(alice, parts):
    order_id = place(alice, deadline_s=1e-6)
    change(parts, order_id, Stalled(dead_letter_id="d", step="analyzer", since=now()))
    timekeeper.abort_overdue(parts)
    assert show(alice, order_id)["status"] == "queued"

    change(parts, order_id, Unstalled("d"))
    timekeeper.abort_overdue(parts)
    assert show(alice, order_id)["status"] == "rolling_back"
