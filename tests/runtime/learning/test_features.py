import json

import numpy as np
import pandas as pd
import pytest

from dslc import InputError
from dslc.runtime.learning.features import Encoding

TRAINING = pd.DataFrame(
    {
        "warmth": [1.0, 2.0, np.nan, 6.0],
        "sky": ["sun", "rain", "Sun ", "rain"],
        "id": ["a", "b", "c", "d"],
        "site": [7, 7, 7, 7],
    }
)


def test_numbers_stay_and_text_is_one_hot_while_ids_and_constants_go():
    encoding = Encoding.fit(TRAINING)
    assert encoding.names == ["warmth", "warmth is missing", "sky: rain", "sky: sun"]
    assert encoding(TRAINING).tolist() == [[1, 0, 0, 1], [2, 0, 1, 0], [3, 1, 0, 1], [6, 0, 1, 0]]
    assert "not used" in encoding.describe()["id"]


def test_what_is_missing_or_unseen_takes_the_training_mean_and_is_named():
    encoding = Encoding.from_json(json.loads(json.dumps(Encoding.fit(TRAINING).to_json())))
    later = pd.DataFrame({"sky": ["hail", None], "warmth": [None, 100]})
    assert encoding(later).tolist() == [[3, 1, 0.5, 0.5], [100, 0, 0.5, 0.5]]
    said = "; ".join(encoding.substitutions(later))
    assert "`warmth` is missing in 1 row" in said and '"hail"' in said


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ({"warmht": [1], "sky": ["sun"]}, "lack `warmth`; did you mean `warmht`"),
        ({"warmth": [1], "sky": ["sun"], "wind": [2]}, "have `wind`"),
        ({"warmth": ["mild"], "sky": ["sun"]}, '`warmth` has "mild"'),
        ({"warmth": [np.inf], "sky": ["sun"]}, "not a finite number"),
    ],
)
def test_a_feature_that_does_not_fit_is_named(later, message):
    with pytest.raises(InputError, match=message):
        Encoding.fit(TRAINING)(pd.DataFrame(later))


@pytest.mark.parametrize(
    "spell", [lambda t: t, lambda t: t.tz_localize("Asia/Tokyo"), lambda t: t.strftime("%d.%m.%Y %H:%M")]
)
def test_a_timestamp_gives_its_time_of_day_and_weekday_on_the_local_clock(spell):
    frame = pd.DataFrame({"at": spell(pd.date_range("2030-01-07", periods=28, freq="12h"))})
    encoding = Encoding.fit(frame)
    active = [name for name, value in zip(encoding.names, encoding(frame)[3]) if value]
    assert active == ["at: 12:00", "at: Tuesday"]


def test_the_season_needs_a_year_of_history():
    days = pd.DataFrame({"day": pd.date_range("2030-01-01", periods=400).date})
    assert Encoding.fit(days).describe() == {"day": "weekday, season"}
    assert Encoding.fit(days[:300]).describe() == {"day": "weekday"}
    assert Encoding.fit(days[::31]).describe() == {"day": "season"}


def test_blank_text_is_a_category():
    frame = pd.DataFrame({"holiday": ["Easter", None, "", "Easter"]})
    assert Encoding.fit(frame)(frame).tolist() == [[0, 1], [1, 0], [1, 0], [0, 1]]
