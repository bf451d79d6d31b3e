"""Turns a line of text into glyphs: its direction, a font for each run, and that font's joins and ligatures.

Pillow does this properly only where the system has libfribidi, so HarfBuzz is called directly.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import uharfbuzz as hb
from bidi import get_display
from fontTools.unicodedata import script

from wholecut.errors import Refused

SHARED_SCRIPTS = ("Zyyy", "Zinh")
"""Digits, punctuation and accents, which go with the letters before them."""
MISSING = 0


@dataclass(frozen=True)
class Glyph:
    """Lengths are in font units, and y points up."""

    font: hb.Font
    id: int
    x: int
    y: int
    advance: int


@dataclass(frozen=True)
class Run:
    start: int
    stop: int
    level: int
    """Its depth in the bidirectional algorithm. Odd is right to left."""


def shape(line: str, fonts: Sequence[hb.Font]) -> list[Glyph]:
    """The line's glyphs, from left to right."""
    glyphs: list[Glyph] = []
    for run in _left_to_right(_runs(line)):
        # The font that has the run's letters gets the first chance at its punctuation.
        letter = next((ord(c) for c in line[run.start : run.stop] if script(c) not in SHARED_SCRIPTS), ord(" "))
        glyphs += _shape_run(line, run, sorted(fonts, key=lambda font: not font.get_nominal_glyph(letter)), fonts)
    return glyphs


def _runs(line: str) -> list[Run]:
    """Stretches of one script and one direction."""
    scripts = [script(character) for character in line]
    current = next((name for name in scripts if name not in SHARED_SCRIPTS), "")
    scripts = [current := current if name in SHARED_SCRIPTS else name for name in scripts]
    runs: list[Run] = []
    for (level, _), characters in groupby(zip(_levels(line), scripts, strict=True)):
        start = runs[-1].stop if runs else 0
        runs.append(Run(start, start + len(list(characters)), level))
    return runs


def _levels(line: str) -> list[int]:
    """python-bidi gives the levels only in its report, one for each byte of UTF-8."""
    report = get_display(line, debug=True).rpartition("levels: [")[2].partition("]")[0]
    levels = [int(level) for level in re.findall(r"\d+", report)]
    return [level for level, byte in zip(levels, line.encode(), strict=True) if byte & 0xC0 != 0x80]


def _left_to_right(runs: list[Run]) -> list[Run]:
    """Rule L2 of the Unicode bidirectional algorithm."""
    for level in range(max((run.level for run in runs), default=0), 0, -1):
        stretches = [(deep, list(group)) for deep, group in groupby(runs, lambda run: run.level >= level)]  # noqa: B023
        runs = [run for deep, stretch in stretches for run in (reversed(stretch) if deep else stretch)]
    return runs


def _shape_run(line: str, run: Run, untried: Sequence[hb.Font], fonts: Sequence[hb.Font]) -> Iterator[Glyph]:
    """Sets the run in the first font, and hands each cluster that it lacks to the next."""
    if not untried:
        raise _no_font(line[run.start : run.stop], fonts)
    font, buffer = untried[0], hb.Buffer()
    buffer.add_codepoints([ord(character) for character in line], run.start, run.stop - run.start)
    buffer.direction, buffer.language = "rtl" if run.level % 2 else "ltr", _han_language(line)
    buffer.guess_segment_properties()
    hb.shape(font, buffer)
    shaped = list(zip(buffer.glyph_infos, buffer.glyph_positions, strict=True))
    starts = {info.cluster for info, _ in shaped}
    lacking = {info.cluster for info, _ in shaped if info.codepoint == MISSING}
    for missing, group in groupby(shaped, lambda pair: pair[0].cluster in lacking):
        if missing:
            clusters = [info.cluster for info, _ in group]
            stop = min((start for start in starts if start > max(clusters)), default=run.stop)
            yield from _shape_run(line, Run(min(clusters), stop, run.level), untried[1:], fonts)
        else:
            yield from (Glyph(font, info.codepoint, at.x_offset, at.y_offset, at.x_advance) for info, at in group)


def _han_language(line: str) -> str:
    """Japanese, Korean and Chinese draw some of the same characters differently."""
    scripts = {script(character) for character in line}
    return "ja" if scripts & {"Hira", "Kana"} else "ko" if "Hang" in scripts else "zh-Hans"


def _no_font(text: str, fonts: Sequence[hb.Font]) -> Refused:
    absent = [c for c in text if not any(font.get_nominal_glyph(ord(c)) for font in fonts)]
    names = [f"U+{ord(c):04X} {unicodedata.name(c, '')}".strip() for c in absent[:1] or text[:4]]
    return Refused(
        "watermark_character_unsupported",
        f"No font can draw {' with '.join(names)} in the watermark's text. "
        "Remove it, or put a font that has it in WHOLECUT_FONT_DIR.",
    )
