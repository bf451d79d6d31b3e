"""Cursors, for the desk's listings."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, Field

from services.ingest_api.ids import ID


class Paging(BaseModel):
    cursor: str | None = Field(None, pattern=f"^{ID.pattern}$")
    limit: int = Field(50, ge=1, le=200)

    def cut(self, rows: Sequence[sa.Row[Any]], key: str = "id") -> tuple[Sequence[sa.Row[Any]], str | None]:
        """A page and the next one's cursor, from a query for one row more than the limit."""
        return rows[: self.limit], getattr(rows[self.limit - 1], key) if len(rows) > self.limit else None
