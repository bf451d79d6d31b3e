"""The JSON that operators see."""

import json
from datetime import datetime
from typing import Annotated

import sqlalchemy as sa
from pydantic import BaseModel, BeforeValidator, Field, JsonValue

from services.ingest_api.desk import actions, letters, outcomes
from services.ingest_api.desk.backlog import Backlog
from services.ingest_api.desk.diagnosis import Impact
from services.ingest_api.desk.outcomes import Outcome
from services.ingest_api.desk.search import Group
from services.ingest_api.desk.selections import Kind, Preview


class Person(BaseModel):
    issuer: str
    subject: str


def _person(owner: str | None) -> Person | None:
    if not owner:
        return None
    issuer, subject = json.loads(owner)
    return Person(issuer=issuer, subject=str(subject))


Operator = Annotated[Person | None, BeforeValidator(_person)]


class LetterView(BaseModel):
    id: str
    state: letters.State = Field(description="`requeued`: the broker gave up on it, and the desk resent it unasked.")
    impact: Impact
    collected_at: datetime
    subscription: str
    subject: str
    order_id: str | None
    group_id: str
    error: str
    place: str | None
    build: str | None
    summary: str
    replay_of: str | None = Field(description="The letter whose replay failed and became this one.")
    closed_at: datetime | None
    closed_by: Operator


class LetterDetail(LetterView):
    message_id: str
    session_id: str | None
    description: str = Field(description="The end of the traceback, or whatever else was said.")
    body: str = Field(description="As UTF-8, with U+FFFD for what is not. `/body` has the exact bytes.")


class LetterPage(BaseModel):
    dead_letters: list[LetterView]
    next_cursor: str | None


class Groups(BaseModel):
    groups: list[Group]


class ActionView(BaseModel):
    id: str
    kind: Kind
    state: actions.State = Field(description="`done`: every item is sent off. `outcomes` has what came of them.")
    selection: dict[str, JsonValue]
    preview: Preview
    outcomes: dict[Outcome, int]
    created_at: datetime
    confirmed_at: datetime | None
    confirmed_by: Operator
    stopped_by: Operator


class ActionPage(BaseModel):
    actions: list[ActionView]
    next_cursor: str | None


class Item(BaseModel):
    target_id: str = Field(description="The letter, or the order to retry.")
    order_id: str | None = Field(description="The letter's order, or the new order. Set once the item is done.")
    outcome: Outcome


class ItemPage(BaseModel):
    items: list[Item]
    next_cursor: str | None


class Backlogs(BaseModel):
    subscriptions: list[Backlog]


def letter_detail(letter: letters.Letter) -> LetterDetail:
    return LetterDetail.model_validate(letter._asdict() | {"body": letter.body.decode(errors="replace")})


def action_view(connection: sa.Connection, action: actions.Action) -> ActionView:
    return ActionView(**action._asdict(), outcomes=outcomes.tally(connection, action))
