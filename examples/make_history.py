"""Write the synthetic `history.csv` and `tomorrow.csv` of `models/`. No real market is behind them.

The hourly price rises steeply with the load that wind and sun leave over. A calm, cold spell also makes fuel
dear, which lifts the whole day. That is most of what least squares fits, and a battery gains nothing from it.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

DAYS, HOURS = 240, 24


def drift(rng: np.random.Generator, count: int, memory: float) -> np.ndarray:
    """Noise of unit variance, in which each value keeps the share `memory` of the one before."""
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=count))


def generate(days: int, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    times = pd.date_range("2030-01-01", periods=days * HOURS, freq="h")
    hour = times.hour.to_numpy()
    cold, calm, cloud = (np.repeat(drift(rng, days, 0.5), HOURS) for _ in range(3))

    peaks = 6 * np.exp(-(((hour - 8) / 2.5) ** 2)) + 8 * np.exp(-(((hour - 18) / 3) ** 2))
    load = 40 + peaks + 4 * cold - 3 * (times.day_of_week >= 5) + 2 * drift(rng, len(times), 0.8)
    wind = np.clip(14 - 4 * calm + 4 * drift(rng, len(times), 0.8), 0, None)
    sun = 6 * np.clip(np.sin((hour - 6) * np.pi / 12), 0, None) / (1 + np.exp(cloud))
    price = 35 * np.exp((load - wind - sun - 28) / 25) + 30 * np.exp(0.5 * cold + 0.3 * calm)
    return pd.DataFrame(
        {
            "timestamp": times.strftime("%Y-%m-%d %H:%M"),
            "load": load.round(1),
            "wind": wind.round(1),
            "sky": np.where(cloud > 0, "cloudy", "clear"),
            "price": (price + 3 * rng.standard_t(4, len(times))).round(1),
        }
    )


def main(folder: Path = Path(__file__).parent / "models") -> None:
    table = generate(DAYS + 1)
    table[:-HOURS].to_csv(folder / "history.csv", index=False, lineterminator="\n")
    table[-HOURS:].drop(columns="price").to_csv(folder / "tomorrow.csv", index=False, lineterminator="\n")


if __name__ == "__main__":
    main()
