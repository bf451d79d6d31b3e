"""A client of the HTTP API, whose errors are one-line sentences."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

import httpx

from wholecut.errors import Misconfigured, Refused, Unavailable
from wholecut.settings import Settings

Json = dict[str, Any]


class Client:
    def __init__(self, url: str, token: str) -> None:
        self.url = url
        self._authorization = {"Authorization": f"Bearer {token.strip()}"}
        try:
            # A proxy in the environment is for other machines.
            self._http = httpx.Client(base_url=url, timeout=60, trust_env=not is_local(url))
        except httpx.InvalidURL:
            raise Misconfigured(f"{url} is not a URL. It should look like http://127.0.0.1:8080.") from None

    def call(self, method: str, path: str, **request: Any) -> Json:
        with self._errors():
            response = self._http.request(method, path, headers=self._authorization, **request)
        return cast(Json, _checked(response).json())

    def submit(self, video: Path, image: Path | None, options: Json, on_progress: Callable[[float], None]) -> Json:
        with ExitStack() as opened:
            # Small parts first, so that a bad one is refused before the video is sent.
            parts: dict[str, Any] = {"options": (None, json.dumps(options))}
            if image:
                parts["watermark"] = ("watermark", opened.enter_context(image.open("rb")))
            parts["video"] = ("video", _Watched(opened.enter_context(video.open("rb")), video, on_progress))
            return self.call("POST", "/v1/orders", files=parts)

    def download(self, url: str, path: Path) -> None:
        """No token goes with it: a link is its own credential, and may redirect to storage."""
        with self._errors(), self._http.stream("GET", url, follow_redirects=True) as response, path.open("wb") as file:
            file.writelines(_checked(response).iter_bytes())

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            advice = "Start it with `wholecut up`, or set WHOLECUT_URL."
            raise Unavailable(f"Cannot reach Wholecut at {self.url} ({error}). {advice}") from None


def connect(settings: Settings, url: str | None = None) -> Client:
    """With no WHOLECUT_TOKEN, an API on this machine gets a development token."""
    url = url or settings.url
    if settings.token:
        return Client(url, settings.token.get_secret_value())
    if not is_local(url):
        raise Misconfigured(f"Set WHOLECUT_TOKEN to a token for {url}.")
    from wholecut.keys import development_token

    return Client(url, development_token(settings, "developer", ["orders", "ops"], lifetime_s=7 * 24 * 3600))


def is_local(url: str) -> bool:
    return httpx.URL(url).host in ("127.0.0.1", "localhost", "::1")


def _checked(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    response.read()
    ours = response.headers.get("Content-Type") == "application/problem+json"
    problem = response.json() if ours else {}
    detail = problem.get("detail", f"The server answered {response.status_code} {response.reason_phrase}.")
    if response.status_code in (429, 502, 503, 504):
        raise Unavailable(detail)
    if response.status_code == 401:
        raise Misconfigured(f"{detail} Check WHOLECUT_TOKEN.")
    raise Refused(problem.get("code", "http_error"), detail)


class _Watched:
    """A file that reports how much of it has been read."""

    def __init__(self, file: IO[bytes], path: Path, on_progress: Callable[[float], None]) -> None:
        self._file, self._size, self._on_progress = file, path.stat().st_size, on_progress
        self.fileno = file.fileno

    def read(self, size: int) -> bytes:
        chunk = self._file.read(size)
        self._on_progress(self._file.tell() / max(self._size, 1))
        return chunk
