"""Storage in one Azure Blob Storage container."""

import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from azure.core import MatchConditions
from azure.core.credentials import TokenCredential
from azure.core.exceptions import AzureError, HttpResponseError, IncompleteReadError, ResourceExistsError
from azure.storage.blob import BlobBlock, BlobServiceClient, CorsRule, UserDelegationKey, generate_blob_sas

from wholecut.errors import Misconfigured, Unavailable
from wholecut.storage.port import Conflict, Missing, Placeholder, Revoked

BLOCK_BYTES = 4 << 20
CLIENT_OPTIONS: dict[str, Any] = {
    "max_single_get_size": BLOCK_BYTES,
    "max_chunk_get_size": BLOCK_BYTES,
    "connection_timeout": 5,
    "read_timeout": 10,  # well inside a lease, which is not renewed while a placeholder is being made
    "retry_total": 0,  # its first backoff is 15 s; our callers wait out an outage themselves
}
# A new role takes minutes to arrive, so a refusal of our credentials is waited out like an outage.
PASSING_STATUSES = {401, 403, 408, 429}
CLOCK_SKEW = timedelta(minutes=5)


class BlobStorage:
    folder: Path | None = None

    def __init__(
        self, url: str, credential: Callable[[], TokenCredential], *, signs_urls: bool = True, **options: Any
    ) -> None:
        """`url` is a connection string, or a container's URL, which is reached with the credential."""
        options |= CLIENT_OPTIONS
        self._signs_urls = signs_urls
        try:
            if url.startswith("https://"):
                account, container = url.rstrip("/").rsplit("/", 1)
                self._service = BlobServiceClient(account, credential(), **options)
            else:
                fields = dict(field.split("=", 1) for field in url.split(";") if field)
                container = fields.get("Container", "wholecut")
                self._service = BlobServiceClient.from_connection_string(url, **options)
        except ValueError:
            raise Misconfigured(
                "WHOLECUT_STORAGE_URL must be a connection string, or https://ACCOUNT.blob.core.windows.net/CONTAINER."
            ) from None
        self._container = self._service.get_container_client(container)
        self._account_key: str | None = getattr(self._service.credential, "account_key", None)
        self._delegation: tuple[UserDelegationKey, datetime] | None = None

    def prepare(self) -> None:
        if self._account_key:  # an identity's roles are on a container that exists already
            with _translated(), suppress(ResourceExistsError):
                self._container.create_container()
            with _translated():
                # A player on another site follows our redirect only if the account allows it. It still needs the SAS.
                if self._signs_urls and not self._service.get_service_properties()["cors"]:
                    reading = CorsRule(["*"], ["GET", "HEAD"], allowed_headers=["*"], exposed_headers=["*"])
                    self._service.set_service_properties(cors=[reading])

    def check(self) -> None:
        with _translated():
            self._container.get_container_properties()

    def write(self, key: str, chunks: Iterable[bytes]) -> int:
        with _translated():
            return self._upload(key, chunks)

    def create(self, key: str) -> None:
        with _translated():
            self._container.get_blob_client(key).create_append_blob()

    def append(self, key: str, offset: int, data: bytes) -> None:
        with _translated(key):
            self._container.get_blob_client(key).append_block(data, appendpos_condition=offset)

    def reserve(self, key: str) -> Placeholder:
        with _translated():
            return Placeholder(key, self._container.get_blob_client(key).upload_blob(b"", overwrite=True)["etag"])

    def fill(self, placeholder: Placeholder, source: Path) -> None:
        try:
            with _translated(placeholder.key), source.open("rb") as file:
                self._upload(placeholder.key, iter(partial(file.read, BLOCK_BYTES), b""), **_unchanged(placeholder))
        except (Missing, Conflict):
            with suppress(Missing):
                if self.size(placeholder.key) == source.stat().st_size:
                    return  # an earlier try went through, and only its answer was lost
            raise Revoked(placeholder.key) from None

    def withdraw(self, placeholder: Placeholder) -> None:
        with suppress(Missing, Conflict), _translated(placeholder.key):
            self._container.delete_blob(placeholder.key, **_unchanged(placeholder))

    def size(self, key: str) -> int:
        with _translated(key):
            return self._container.get_blob_client(key).get_blob_properties().size

    def read(self, key: str, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        if start == stop:
            return iter(())
        span: dict[str, Any] = {"offset": start, "length": stop and stop - start} if start or stop else {}
        with _translated(key):
            download = self._container.download_blob(key, **span)

        def chunks() -> Iterator[bytes]:
            with _translated(key):
                yield from download.chunks()

        return chunks()

    def fetch(self, key: str, destination: Path) -> None:
        chunks = self.read(key)
        with destination.open("wb") as file:
            file.writelines(chunks)

    def signed_url(self, key: str, media_type: str, lifetime_s: float) -> str | None:
        if not self._signs_urls:
            return None
        blob, expiry = self._container.get_blob_client(key), datetime.now(UTC) + timedelta(seconds=lifetime_s)
        signature = generate_blob_sas(
            str(blob.account_name),
            blob.container_name,
            key,
            account_key=self._account_key,
            user_delegation_key=None if self._account_key else self._delegation_key(expiry),
            permission="r",
            expiry=expiry,
            content_type=media_type,
        )
        return f"{blob.url}?{signature}"

    def keys(self, prefix: str) -> Iterator[str]:
        with _translated():
            yield from self._container.list_blob_names(name_starts_with=prefix)

    def delete(self, prefix: str, keep: Collection[str] = ()) -> None:
        with _translated():
            # The blocks of an upload that was cut off are hidden, but they are still the user's data.
            blobs = self._container.list_blobs(prefix, include=["uncommittedblobs"])
            doomed = [blob.name for blob in blobs if not blob.name.startswith(tuple(keep))]
        for key in doomed:
            with suppress(Missing), _translated(key):
                self._container.delete_blob(key)

    def _upload(self, key: str, chunks: Iterable[bytes], **conditions: Any) -> int:
        """Nothing shows under the key until the last call, which alone carries the conditions."""
        blob, blocks = self._container.get_blob_client(key), _blocks(chunks)
        first = next(blocks, b"")
        if len(first) < BLOCK_BYTES:
            blob.upload_blob(first, overwrite=True, **conditions)
            return len(first)
        staged, size = [], 0
        for block in chain([first], blocks):
            staged.append(BlobBlock(uuid.uuid4().hex))
            blob.stage_block(staged[-1].id, block)
            size += len(block)
        blob.commit_block_list(staged, **conditions)
        return size

    def _delegation_key(self, needed_until: datetime) -> UserDelegationKey:
        if not self._delegation or self._delegation[1] < needed_until:
            until = needed_until + timedelta(hours=6)
            with _translated():
                self._delegation = self._service.get_user_delegation_key(datetime.now(UTC) - CLOCK_SKEW, until), until
        return self._delegation[0]


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each but the last has at least `BLOCK_BYTES`."""
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        if len(pending) >= BLOCK_BYTES:
            yield bytes(pending)
            pending.clear()
    if pending:
        yield bytes(pending)


def _unchanged(placeholder: Placeholder) -> dict[str, Any]:
    return {"etag": placeholder.tag, "match_condition": MatchConditions.IfNotModified}


@contextmanager
def _translated(key: str = "") -> Iterator[None]:
    try:
        yield
    except AzureError as error:
        answered = isinstance(error, HttpResponseError) and not isinstance(error, IncompleteReadError)
        status = getattr(error, "status_code", None) if answered else None
        if getattr(error, "error_code", None) == "ContainerNotFound":
            raise Unavailable("storage: the container does not exist. Run `wholecut migrate`.") from error
        if status == 404:
            raise Missing(key) from None
        if status == 412:
            raise Conflict(key) from None
        if not status or status in PASSING_STATUSES or not 400 <= status < 500:
            raise Unavailable(f"storage: {type(error).__name__}{f' ({status})' if status else ''}") from error
        raise
