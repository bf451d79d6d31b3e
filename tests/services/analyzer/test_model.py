"""Where the face model comes from, and what happens without it."""

import hashlib

import pytest
from huggingface_hub import constants

from services.analyzer import model
from services.analyzer.analyze import analyze
from services.analyzer.model import FILENAME, ModelSource, NoModel
from tests.support.staged_faces import analysis_of, staged
from tests.support.web import Call, Site
from wholecut.errors import Refused

WEIGHTS = b"weights"
SHA256 = hashlib.sha256(WEIGHTS).hexdigest()


@pytest.fixture(autouse=True)
def _empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def hub(monkeypatch):
    """Answers with each of `failures`, and then with `content`."""

    def answer(call):
        if site.failures:
            return call.send(site.failures.pop(0))
        headers = {"ETag": hashlib.sha256(site.content).hexdigest(), "X-Repo-Commit": "0" * 40}
        return call.send(200, site.content, headers, cut_after=0 if call.command == "HEAD" else None)

    monkeypatch.setattr(Call, "do_HEAD", Call.do_GET, raising=False)
    monkeypatch.setattr(model, "INSISTENT_WAITS_S", (0, 0))
    with Site(answer) as site:
        site.failures, site.content = [], WEIGHTS
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "ENDPOINT", site.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", site.url + "/{repo_id}/{revision}/{filename}")
        yield site


def test_a_model_in_the_folder_is_used_only_if_its_checksum_is_right(tmp_path):
    (tmp_path / FILENAME).write_bytes(b"other")
    source = ModelSource(tmp_path, SHA256)
    assert source.get(insist=False) == NoModel("HF_HUB_OFFLINE is set")
    (tmp_path / FILENAME).write_bytes(WEIGHTS)
    assert source.get(insist=False) == WEIGHTS


def test_the_model_is_downloaded_once(hub):
    assert ModelSource(None, SHA256).get(insist=False) == WEIGHTS
    hub.calls.clear()
    assert (ModelSource(None, SHA256).get(insist=False), hub.calls) == (WEIGHTS, [])


def test_another_file_on_the_hub_is_not_used(hub):
    hub.content = b"other"
    assert "wrong checksum" in ModelSource(None, SHA256).get(insist=True).cause


def test_only_redaction_asks_again_at_once_and_waits_out_an_outage(hub):
    hub.failures, source = [503] * 3, ModelSource(None, SHA256)
    assert source.get(insist=False) == source.get(insist=False) == NoModel("the Hugging Face hub answered 503", True)
    assert len(hub.calls) == 1
    assert source.get(insist=True) == WEIGHTS


def test_without_the_model_analysis_uses_a_cascade_and_says_so(steps):
    analyzed = steps.run(analyze, staged(steps, 3, lambda _: []))
    assert ([note.code for note in analyzed.notes], analysis_of(steps, analyzed).detector) == (
        ["basic_face_detector"],
        "haar",
    )


def test_without_the_model_redaction_is_refused(steps):
    with pytest.raises(Refused, match=f"WHOLECUT_MODEL_DIR.*{FILENAME}") as refusal:
        steps.run(analyze, staged(steps, 3, lambda _: [], redact_faces={}))
    assert refusal.value.code == "redaction_unavailable"
