"""The pipeline benchmark as a picture."""

from matplotlib import rc_context
from matplotlib.figure import Figure

SERIES = {"ours_s": ("Wholecut", "#2563eb"), "bare_s": ("one FFmpeg command, no analysis", "#b6bcc6")}


def draw(rows, path):
    rows = sorted(rows, key=lambda row: row["three_steps_s"] / row["ours_s"])
    figure = Figure(figsize=(8, 1.3 + 0.36 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for shift, (name, (label, colour)) in zip((0.2, -0.2), SERIES.items(), strict=True):
        ratios = [row["three_steps_s"] / row[name] for row in rows]
        bars = axes.barh([place + shift for place in range(len(rows))], ratios, 0.4, label=label, color=colour)
        axes.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [row["clip"] for row in rows], fontsize=8)
    axes.set_xlabel("times as fast as the three-step script")
    axes.margins(y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fixed"}):
        figure.savefig(path, metadata={"Date": None})
