from datetime import UTC, datetime, timedelta

from wholecut.lanes import Entry, lanes

BEGAN = datetime(2027, 1, 1, tzinfo=UTC)
LETTER = {"subscription": "transcoder", "reason": "KeyError", "dead_letter_id": "1"}


def draw(status, *events, now_s=10**6):
    timeline = [
        Entry(
            time=BEGAN + timedelta(seconds=s), service="ingest-api" if t[0] == "O" else "transcoder", type=t, detail=d
        )
        for s, t, d in [(0, "OrderCreated", {}), *events]
    ]
    return {lane.service: lane.spans for lane in lanes(timeline, status, BEGAN + timedelta(seconds=now_s))}


def test_retries_and_a_stall_are_told_in_order_and_a_long_stall_leaves_room_for_the_work():
    drawn = draw(
        "processing",
        (1, "TranscodingStarted", {"attempt": 1}),
        (5, "TranscodingStarted", {"attempt": 2, "after": "WorkerLost"}),
        (9, "MessageDeadLettered", LETTER),
        (30_000, "MessageReplayed", LETTER),
        (30_001, "TranscodingStarted", {"attempt": 3}),
        (30_013, "TranscodingCompleted", {}),
    )

    spans = sorted(drawn["transcoder"], key=lambda span: span.start)
    assert [span.label for span in spans] == [
        "waiting for a worker",
        "attempt 1 failed: WorkerLost",
        "attempt 2 failed: KeyError",
        "dead-lettered at transcoder, then replayed",
        "waiting for a worker",
        "attempt 3 completed",
    ]
    assert spans[-1].right - spans[-1].left > 0.3
    assert [(span.kind, span.right) for span in drawn["analyzer"]] == [("waiting", 1)]
    assert drawn["watermarker"] == []


def test_a_cancel_interrupts_the_attempt_and_each_step_undoes_from_then():
    drawn = draw(
        "rolling_back",
        (1, "TranscodingStarted", {"attempt": 1}),
        (2, "OrderAborted", {"reason": "cancelled"}),
        (3, "TranscodingCompensated", {}),
    )
    assert {service: [span.kind for span in spans] for service, spans in drawn.items()} == {
        "ingest-api": ["event", "event"],
        "transcoder": ["waiting", "interrupted", "undone"],
        "analyzer": ["undoing"],
        "watermarker": ["undoing"],
    }


def test_a_refusal_undoes_only_the_steps_so_far():
    drawn = draw(
        "rolled_back",
        (1, "TranscodingStarted", {"attempt": 1}),
        (2, "TranscodingFailed", {"code": "not_a_video"}),
        (3, "TranscodingCompensated", {}),
        (3, "OrderRolledBack", {"code": "not_a_video"}),
    )
    assert [(span.kind, span.right) for span in drawn["transcoder"]][-1] == ("undone", 1)
    assert drawn["analyzer"] == drawn["watermarker"] == []
