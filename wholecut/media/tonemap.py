"""Maps HDR to SDR: BT.2100 signals in, BT.709 out, as a colour lookup table."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

Colours = NDArray[np.float64]
"""Rows of red, green and blue."""

PQ, HLG = 16, 18
"""Transfer characteristics, by their H.273 numbers."""
GRID = 33
PAPER_WHITE_NITS = 203  # BT.2408
HLG_PEAK_NITS = 1000
KNEE = 0.5
"""Light below this share of paper white, which takes in skin and mid-grey, is kept as it is."""
BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593])
BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def to_sdr(signal: Colours, transfer: int) -> Colours:
    nits = _pq_nits(signal) if transfer == PQ else _hlg_nits(signal)
    light = np.maximum(nits / PAPER_WHITE_NITS @ BT2020_TO_BT709.T, 0)
    # The three channels share one gain, so that a highlight keeps its hue.
    brightest = np.maximum(light.max(axis=1, keepdims=True), KNEE)
    excess = (brightest - KNEE) / (1 - KNEE)
    gain = (KNEE + (1 - KNEE) * excess / (1 + excess)) / brightest
    sdr: Colours = (light * gain) ** (1 / 2.4)  # BT.1886
    return sdr


@cache
def cube(transfer: int) -> str:
    """`to_sdr` as the text of a .cube file."""
    blue, green, red = np.indices((GRID, GRID, GRID)).reshape(3, -1) / (GRID - 1)
    table = to_sdr(np.stack([red, green, blue], axis=1), transfer)
    return f"LUT_3D_SIZE {GRID}\n" + ("%.4f %.4f %.4f\n" * len(table)) % tuple(table.ravel().tolist())


def _pq_nits(signal: Colours) -> Colours:
    root = signal ** (32 / 2523)
    return 10_000 * (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)


def _hlg_nits(signal: Colours) -> Colours:
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    nits: Colours = HLG_PEAK_NITS * (scene @ BT2020_LUMA)[:, None] ** 0.2 * scene
    return nits
