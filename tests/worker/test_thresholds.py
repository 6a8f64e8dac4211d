import random

import pytest

from stream_ingest.worker.thresholds import Threshold
from tests.documents import document, messages, pipeline

ROWS = {".": b'{"id":1}', "x": b'{"id":"x"}', "m": b'{"id"', "w": b'{"soft":"x"}'}


def tripping_row(tmp_path, pattern, batch_size=7, **settings):
    loaded = pipeline(tmp_path, document({"id": "int8", "soft": {"type": "int8", "on_error": "null"}}), **settings)
    threshold = Threshold(loaded.table)
    for start in range(0, len(pattern), batch_size):
        [batch] = loaded.process(messages([ROWS[letter] for letter in pattern[start : start + batch_size]]))
        if (index := threshold.judge(batch)) is not None:
            return start + index, threshold.reason
    return None


@pytest.mark.parametrize(
    ("pattern", "settings", "expected"),
    [
        ("x" * 50, {}, None),
        ("..x..", {"stop_after": 0}, (2, "rejects reached 1, and stop_after allows 0")),
        ("x.......x..", {"stop_after": 2}, None),
        ("x.......x..x", {"stop_after": 2}, (11, "rejects reached 3, and stop_after allows 2")),
        ("www", {"stop_after": 0}, None),
        ("xxm", {"stop_after": 0, "stop_on": ["MALFORMED_RECORD"]}, (2, "rejects reached 1, and stop_after allows 0")),
        ("x" + "." * 200, {"stop_above": "5%"}, None),
        ("x" * 5 + "." * 200, {"stop_above": "5%"}, None),
        (
            "x" * 6 + "." * 200,
            {"stop_above": "5%"},
            (99, "6 of the last 100 rows were rejected (6.0%), and stop_above allows 5%"),
        ),
    ],
)
def test_a_threshold_trips_at_the_row_its_arithmetic_says(tmp_path, pattern, settings, expected):
    assert tripping_row(tmp_path, pattern, **settings) == expected


def test_the_share_is_of_a_sliding_window_whatever_the_batches(tmp_path):
    for seed in range(20):
        chance = random.Random(seed)
        pattern = "".join(chance.choices(".x", (85, 15), k=300))
        windows = ((at, pattern[max(0, at - 39) : at + 1]) for at in range(19, 300))
        expected = next((at for at, window in windows if window.count("x") * 4 > len(window)), None)
        found = tripping_row(tmp_path, pattern, seed + 1, stop_above="25%", stop_window=40, stop_min_rows=20)
        assert (found and found[0]) == expected
