"""Finds the YuNet face model: in a folder, in the Hugging Face cache, or on the hub."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path

import structlog

log = structlog.get_logger()

REPOSITORY = "opencv/face_detection_yunet"
FILENAME = "face_detection_yunet_2023mar.onnx"
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
HUB_TIMEOUT_S = 2
ASK_AGAIN_AFTER_S = 60
INSISTENT_WAITS_S = (1, 3, 8)


@dataclass(frozen=True)
class NoModel:
    cause: str
    may_pass: bool = False


class ModelSource:
    """Remembers the model for good, and the hub's failure to give it for a minute."""

    def __init__(self, folder: Path | None, sha256: str = SHA256) -> None:
        self._folder, self._sha256 = folder, sha256
        self._known: bytes | NoModel = NoModel("the Hugging Face hub has not been asked")
        self._ask_at = 0.0

    def get(self, insist: bool) -> bytes | NoModel:
        """An order that fails without the model insists: it asks now, and waits out a short outage."""
        if isinstance(self._known, NoModel) and self._folder:
            self._known = self._verified(self._folder / FILENAME) or self._known
        if isinstance(self._known, NoModel) and (insist or time.monotonic() >= self._ask_at):
            self._known = self._from_hub()
            for wait in INSISTENT_WAITS_S if insist else ():
                if isinstance(self._known, NoModel) and self._known.may_pass:
                    time.sleep(wait)
                    self._known = self._from_hub()
            self._ask_at = time.monotonic() + ASK_AGAIN_AFTER_S
        return self._known

    def _from_hub(self) -> bytes | NoModel:
        import huggingface_hub as hub

        cached = hub.try_to_load_from_cache(REPOSITORY, FILENAME)
        if isinstance(cached, str) and (model := self._verified(Path(cached))):
            return model
        if hub.is_offline_mode():
            return NoModel("HF_HUB_OFFLINE is set")
        try:
            # A download retries for minutes, so first see whether the hub answers at all.
            hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, FILENAME), token=False, timeout=HUB_TIMEOUT_S)
            path = hub.hf_hub_download(REPOSITORY, FILENAME, token=False, force_download=isinstance(cached, str))
        except Exception as error:  # the client lets through those of its transport and of the disk
            log.warning("face_model_unavailable", cause=type(error).__name__)
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status:
                return NoModel(f"the Hugging Face hub answered {status}", may_pass=status == 429 or status >= 500)
            return NoModel("the download from the Hugging Face hub failed", may_pass=True)
        return self._verified(Path(path)) or NoModel("the file on the Hugging Face hub has the wrong checksum")

    def _verified(self, path: Path) -> bytes | None:
        if path.is_file() and hashlib.sha256(model := path.read_bytes()).hexdigest() == self._sha256:
            return model
        log.warning("face_model_missing_or_altered", path=str(path))
        return None
