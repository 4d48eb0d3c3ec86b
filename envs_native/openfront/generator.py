"""Maps that are drawn from a seed, so that the game runs with nothing installed."""

import numpy as np
from scipy import ndimage

from .maps import LAND

DETAIL = 512  # The most samples of noise along a side. A larger map is stretched from so many.


def generate(seed: int, side: int, islands: bool) -> np.ndarray:
    """Land with lakes, rivers and hills, as uint8 [side, side].

    With `islands`, seas and straits part it. Without, nine tenths of it are in one piece.
    """
    rng = np.random.default_rng([seed, side])
    samples = min(side, DETAIL) if islands else side
    nearest = np.arange(side) * samples // side

    def noise(scale: float) -> np.ndarray:
        waves = np.fft.fftfreq(samples)[:, None] ** 2 + np.fft.rfftfreq(samples) ** 2
        white = np.fft.rfft2(rng.standard_normal((samples, samples)))
        field = np.fft.irfft2(white / (waves + scale**-2) ** 1.5, (samples, samples))
        return (field - field.mean()) / field.std()

    def stretched(values: np.ndarray) -> np.ndarray:
        return values[nearest][:, nearest]

    def contour(scale: float, width: int) -> np.ndarray:
        """A winding line, so many tiles wide."""
        banks = stretched(noise(scale) > rng.uniform(-0.5, 0.5))
        return banks != ndimage.minimum_filter(banks, 2 * width + 1)

    if islands:
        ground = noise(samples * rng.uniform(0.2, 1.0))
        land = stretched(ground > np.quantile(ground, rng.uniform(0.15, 0.65)))
        land &= ~contour(2 * samples, width=int(rng.integers(2, 4 + side // 40)))  # Straits
        for _ in range(rng.integers(4)):  # Rivers
            land &= ~contour(samples, width=2) | stretched(noise(samples) > 0.5)
        hills = rng.uniform(0, 16) + 8 * noise(samples / 4)
    else:
        ground = noise(128)
        land = ground > np.quantile(ground, rng.uniform(0.05, 0.35))
        land = _mainland(land & (~contour(256, width=1) | (noise(256) > 0)))
        hills = rng.uniform(0, 28) + 8 * noise(64)
    return land * (LAND | stretched(np.clip(hills, 0, 30).astype(np.uint8)))


def _mainland(land: np.ndarray) -> np.ndarray:
    """The largest landmass, and the smallest others up to a ninth of its size."""
    masses = ndimage.label(land)[0]
    sizes = np.bincount(masses.ravel(), land.ravel())
    order = sizes.argsort()
    return land & np.isin(masses, [order[-1], *order[sizes[order].cumsum() < sizes.max() / 9]])
