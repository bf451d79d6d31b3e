"""Finds the YuNet face model."""

import hashlib
from pathlib import Path

import structlog

log = structlog.get_logger()

REPOSITORY = "opencv/face_detection_yunet"
FILENAME = "face_detection_yunet_2023mar.onnx"
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"


def find_yunet(model_dir: Path | None) -> Path | None:
    """From `model_dir`, else from the Hugging Face hub or its cache, else nowhere."""
    if model_dir and _is_yunet(model_dir / FILENAME):
        return model_dir / FILENAME
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        path = Path(str(try_to_load_from_cache(REPOSITORY, FILENAME) or hf_hub_download(REPOSITORY, FILENAME)))
    except Exception as error:
        log.warning("face_model_unavailable", cause=type(error).__name__)
        return None
    return path if _is_yunet(path) else None


def _is_yunet(path: Path) -> bool:
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == SHA256:
        return True
    log.warning("face_model_missing_or_altered", path=str(path))
    return False
