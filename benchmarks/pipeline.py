"""From the POST to the downloaded MP4, with a logo and face tracks, beside the usual scripts."""

from pathlib import Path
from statistics import geometric_mean, mean

import typer

from benchmarks import usual
from benchmarks.bench import MODEL_DIR, clip, collect, publish, report, timed, warm
from benchmarks.chart import draw
from benchmarks.quality import our_reference, vmaf

TUNED_ON = [
    "presenter_720p.ts",
    "highway_720p30.mp4",
    "lake_1080p25_422_10bit.mp4",
    "group_480p.mp4",
    "tears_of_steel_cuts.webm",
    "lecture_720p60.mts",
    "graffiti_1080p60.mp4",
    "android_4k60_rot90.mp4",
]
HELD_OUT = [
    "intel_one_by_one_432p.mp4",
    "gopro_max.mp4",
    "marathon_crowd_540p.mkv",
    "av1_hdr10_portrait.mp4",
    "pixel_rot270_two_video_tracks.mp4",
    "iphone_dolbyvision_edit_list.mp4",
    "lake_4k_hevc.mp4",
]
# Haar on every full frame takes minutes on the others.
TEXTBOOK = ["presenter_720p.ts", "highway_720p30.mp4", "group_480p.mp4", "lecture_720p60.mts"]
AT_ONCE = "group_480p.mp4"


def main(
    clips: list[str] = TUNED_ON + HELD_OUT,
    production: bool = False,
    score: bool = True,
    at_once: int = 50,
    chart: Path | None = None,
):
    detect = usual.yunet(next(MODEL_DIR.glob("*.onnx")))
    with warm(production=production) as system:
        rows = [_compare(system, name, detect, score) for name in clips]
        for title, names in {"all": clips, "held out": HELD_OUT}.items():
            if chosen := [row for row in rows if row["clip"] in names]:
                _summarise(title, chosen)
        if at_once:
            _crowd(system, detect, at_once)
    if chart:
        draw(rows, chart)


def _compare(system, name, detect, score):
    source, folder = clip(name, system.folder), system.folder
    ours_s, (order, ours) = timed(publish, system, source)
    script = _script(system, source, order)
    three_steps_s, theirs = timed(script.three_steps, detect)
    row = {"clip": name, "ours_s": ours_s, "three_steps_s": three_steps_s, "bare_s": timed(script.bare)[0]}
    row |= {"ours_kb": ours.stat().st_size // 1000, "three_steps_kb": theirs.stat().st_size // 1000}
    row |= {"command_s": timed(_command, system, source)[0]}
    if score:
        row["ours_vmaf"] = vmaf(ours, our_reference(source, folder))
        row["three_steps_vmaf"] = vmaf(theirs, script.lossless())
        if name in TEXTBOOK:
            row["textbook_s"] = timed(script.three_steps, usual.haar())[0]
    return report(**row)


def _script(system, source, order):
    size = order["video"]["width"], order["video"]["height"]
    return usual.Script(source, size, system.folder / "logo.png", system.folder)


def _command(system, source):
    system.cli("process", source, "--watermark", "logo.png", "-o", "out", check=True)


def _summarise(title, rows):
    def ratio(above, below):
        ratios = [row[above] / row[below] for row in rows if above in row]
        return geometric_mean(ratios) if ratios else None

    figures = {f"faster_than_{name}": ratio(f"{name}_s", "ours_s") for name in ("three_steps", "bare", "textbook")}
    figures |= {"command_faster_than_three_steps": ratio("three_steps_s", "command_s")}
    scores = {name: mean(row[name] for row in rows) for name in ("ours_vmaf", "three_steps_vmaf") if name in rows[0]}
    report(clips=title, **figures, size=ratio("ours_kb", "three_steps_kb"), **scores)


def _crowd(system, detect, count):
    """The script gets a tenth of the orders, one after another, and its time is scaled up."""
    source = clip(AT_ONCE, system.folder)

    def ours():
        placed = [system.submit(source, system.folder / "logo.png") for _ in range(count)]
        return [collect(system, order_id)[0] for order_id in placed]

    ours_s, orders = timed(ours)
    each_s = mean(timed(_script(system, source, order).three_steps, detect)[0] for order in orders[::10])
    report(at_once=count, clip=AT_ONCE, ours_s=ours_s, three_steps_s=each_s * count, faster=each_s * count / ours_s)


if __name__ == "__main__":
    typer.run(main)
