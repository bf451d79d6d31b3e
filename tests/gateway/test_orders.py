"""Whole orders, from outside the gateway."""

import os
import subprocess

import httpx

from tests.gateway.polling import settled
from tests.support.clips import frames
from tests.support.system import WHOLECUT

TUS = {"Tus-Resumable": "1.0.0"}
CHUNK = 32 << 20


def test_a_good_token_publishes_a_video_that_plays_by_range(gateway, caller, stranger, clip, logo, tmp_path):
    placed = caller.post("/v1/orders", files={"watermark": logo.read_bytes(), "video": clip.read_bytes()})

    order = settled(caller, placed, "published")

    assert placed.url.join(placed.headers["Location"]) == f"{gateway.url}/v1/orders/{order['id']}"
    links = [order["outputs"][kind] for kind in ("mp4", "poster", "analysis")]
    assert all(link.startswith(f"{gateway.url}/media/") for link in links)
    (mp4 := tmp_path / "out.mp4").write_bytes(whole := stranger.get(links[0]).raise_for_status().content)
    assert len(list(frames(mp4))) == 10
    part = stranger.get(links[0], headers={"Range": "bytes=100-1099"})
    assert (part.status_code, part.headers["Content-Range"]) == (206, f"bytes 100-1099/{len(whole)}")
    assert part.content == whole[100:1100]

    settled(caller, caller.delete(f"/v1/orders/{order['id']}"), "deleted")
    assert stranger.get(links[0]).status_code == 404


def test_a_bad_video_rolls_back(caller):
    order = settled(caller, caller.post("/v1/orders", files={"video": b"plain text"}), "rolled_back")

    assert (order["error"]["code"], order["outputs"]) == ("not_a_video", None)


def test_200_mb_arrive_in_chunks(gateway, caller, stranger, clip):
    # The clip's index comes last, so it plays only if every byte before it is in its place.
    small = clip.read_bytes()
    index = small.rindex(b"moov") - 4
    padding = 200 * 10**6
    video = memoryview(small[:index] + padding.to_bytes(4) + b"free" + bytes(padding - 8) + small[index:])
    created = caller.post("/v1/uploads", headers=TUS | {"Upload-Length": str(len(video))})
    location = created.raise_for_status().headers["Location"]
    assert location.startswith(f"{gateway.url}/uploads/")

    for offset in range(0, len(video), CHUNK):
        headers = TUS | {"Upload-Offset": str(offset), "Content-Type": "application/offset+octet-stream"}
        stranger.patch(location, headers=headers, content=bytes(video[offset : offset + CHUNK])).raise_for_status()

    assert stranger.head(location, headers=TUS).headers["Upload-Offset"] == str(len(video))
    placed = caller.post("/v1/orders", json={"upload_id": httpx.URL(location).path.rpartition("/")[2]})
    assert settled(caller, placed, "published")["video"]["width"] == 160


def test_the_command_line_works_through_the_gateway(gateway, clip, tmp_path):
    env = os.environ | {"WHOLECUT_TOKEN": gateway.token(), "WHOLECUT_DATA_DIR": str(tmp_path / "data")}
    command = [*WHOLECUT, "process", clip, "-o", tmp_path / "out", "--text", "Acme", "--url", gateway.url]

    done = subprocess.run(command, env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert len(list(frames(tmp_path / "out/clip/video.mp4"))) == 10
