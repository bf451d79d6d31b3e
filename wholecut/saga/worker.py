"""A step service: its work and its undo, each on a subscription and a thread of its own."""

from contextlib import suppress

from wholecut.errors import Unavailable
from wholecut.saga.child import Child
from wholecut.saga.consumer import Consumer
from wholecut.saga.ledger import Ledger
from wholecut.saga.parts import running
from wholecut.saga.runner import StepRunner
from wholecut.saga.topology import Step
from wholecut.saga.undo import Undo
from wholecut.scratch import clear_abandoned
from wholecut.settings import Settings


def serve_step(step: Step, work: str, settings: Settings, *, until_idle: bool = False, undo_only: bool = False) -> None:
    """Run `work`, the "module:function" that turns the step's trigger into its Completed event."""
    child = None if undo_only else Child(settings, step.name, work)
    try:
        with running(settings) as parts:
            with suppress(Unavailable):  # each attempt clears it too
                clear_abandoned(settings.data_dir / "scratch")
            ledger = Ledger(parts.database, step, settings.lease_s, settings.max_attempts)
            working = None
            if child:
                consumer = Consumer(parts, step.work, StepRunner(parts, ledger, child).handle)
                working = parts.lifetime.start("work", lambda: consumer.run((lambda: True) if until_idle else None))

            def work_is_done() -> bool:
                return not (working and working.is_alive())

            def undo() -> None:
                # It outlasts the work, which a cancel must be able to stop.
                Consumer(parts, step.undo, Undo(parts, ledger).handle).run(work_is_done if until_idle else None)
                parts.lifetime.stop()

            parts.lifetime.start("undo", undo)
    finally:
        if child:
            child.kill()
