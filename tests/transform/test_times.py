import random
import time as clock
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from stream_ingest.errors import SetupError
from stream_ingest.jsontext import Number
from stream_ingest.transform import times, values
from stream_ingest.transform.document import DataType
from stream_ingest.transform.problems import BadValue

NOW = 1_750_000_000
ISO = "2006-01-02T15:04:05.000Z07:00"
WITH_NAME = "2006-01-02 15:04:05 MST"
DOTTED = r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d{4})"
REGEX = r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d) (?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)"


def reader(spelling, digits=3, kind="datetime", **settings):
    return values.reader(DataType(kind, spelling, digits, **settings), lambda: NOW)


def refusal(read, value):
    with pytest.raises(BadValue) as caught:
        read(value)
    return caught.value


@pytest.mark.parametrize(
    ("spelling", "value", "expected"),
    [
        (ISO, "2025-06-15T00:06:40,120+05:30", "2025-06-14T18:36:40.120"),
        ("02/Jan/2006:15:04:05 -0700", "09/mar/2025:10:00:00 +0200", "2025-03-09T08:00:00.000"),
        ("[2/Jan/2006:15:04:05", "[9/Mar/2025:10:00:00", "2025-03-09T10:00:00.000"),
        ("2006-01-02T15:04:05.999999+00:00", "2025-03-09T10:00:00.9999+00:00", "2025-03-09T10:00:00.999"),
        ("2006-01-02T15:04:05.999999Z", "2025-03-09T10:00:00Z", "2025-03-09T10:00:00.000"),
        ("2006-01-02T15:04:05Z", "2025-03-09T10:00:00.5Z", "2025-03-09T10:00:00.500"),
        ("2006-01-02T15:05:05Z", "2025-03-09T10:30:45Z", "2025-03-09T10:00:45.000"),
        ("15:04:05", "10:30:45", "1970-01-01T10:30:45.000"),
        ("Monday, January _2 06 3:4:5pm Z07", "Friday, March  7 69 12:1:2am -03", "1969-03-07T03:01:02.000"),
        ("Mon 03 PM 1/2/06", "Fri 12 PM 3/7/68", "2068-03-07T12:00:00.000"),
        ("2006 002", "2024 366", "2024-12-31T00:00:00.000"),
        ("Month_2006 __2", "Month_2025  32", "2025-02-01T00:00:00.000"),
        ("02.01.2006 -07:00:00", "09.03.2025 -00:00:30", "2025-03-09T00:00:30.000"),
        ("20060102150405", 20250309100000, "2025-03-09T10:00:00.000"),
        ("2006-01-02 15:04 -0700 MST", " 2025-03-09 10:00 +0530 IST\n", "2025-03-09T04:30:00.000"),
        ("%d/%b/%Y:%T %z", "9/March/2025:10:00:00 +02:00", "2025-03-09T08:00:00.000"),
        ("%Y%m%d%H%M%S%f", "20250309100000123456", "2025-03-09T10:00:00.123"),
        ("%F %I:%M %p %Z 100%%", "2025-03-09 01:05 PM Europe/Paris 100%", "2025-03-09T12:05:00.000"),
        (DOTTED, "on 09.03.2025", "2025-03-09T00:00:00.000"),
        (DOTTED + r" (?P<millisecond>\d+)", "09.03.2025 5", "2025-03-09T00:00:00.005"),
        (REGEX + r"\.(?P<millisecond>\d+)", "2025-03-09 10:00:00.5", "2025-03-09T10:00:00.500"),
    ],
)
def test_formats_read_their_times(spelling, value, expected):
    read = reader(spelling)
    assert read(value) == read(value) == expected + "Z"


@pytest.mark.parametrize(
    "text",
    [
        "2025-06-15T15:06:00Z",
        "2025-06-15t17:06+02",
        "2025-06-15 15:06:00,000",
        "2025/6/15 3:06 pm",
        "2025-06-15 15:06:00.0 +0000 UTC",
        "2025-06-15T17:06+02:00[Europe/Paris]",
        "20250615T150600Z",
        "20250615150600",
        "2025-Jun-15 15:06:00",
        "Sun, 15 Jun 2025 08:06:00 PDT",
        "Sun, 15 Jun 2025 17:06:00 +0200 (CEST)",
        "Sunday, 15-Jun-25 15:06:00 GMT",
        "[15/Jun/2025:11:06:00 -0400]",
        "Sun Jun 15 15:06:00 2025",
        "Sun Jun 15 17:06:00 CEST 2025",
        "Sun Jun 15 2025 17:06:00 GMT+0200 (Central European Summer Time)",
        "June 15th, 2025 at 3:06 PM",
        "15.06.2025 15:06",
        "6/15/2025, 3:06:00\u202fPM",
        "1749999960",
        "1749999960000",
        1749999960000000,
    ],
)
def test_auto_reads_common_spellings(text):
    assert times.parse_auto(text) == 1_749_999_960 * 10**9


@pytest.mark.parametrize(
    ("spelling", "value", "reason", "hint"),
    [
        ("auto", "03/04/2025", "ambiguous day and month", "has the day first"),
        ("auto", "25-Jun-15", "cannot parse", "layout"),
        ("auto", "2025-02-29", "day out of range", "format"),
        ("auto", "2025-01-01 24:00:00", "hour out of range", "format"),
        ("auto", "2025-01-01 13:00 AM", "hour out of range", "format"),
        ("auto", "0000-00-00 00:00:00", "year out of range", 'add "0000-00-00 00:00:00" to null_values'),
        ("auto", "2025-01-01T00:00:00+25:00", "unknown time zone", "offset"),
        ("auto", "9999-12-31T23:59:59-01:00", "out of range", ""),
        ("01/02/2006", "25/06/2025", "month out of range", "other way round"),
        ("2006 002", "2025 366", "day out of range", "day of the year"),
        (ISO, "2025-06-15T15:06:40.12Z", "cannot parse", 'the format "2006-01-02T15:04:05.999Z07:00" would'),
        (ISO, "15/Jun/2025:11:06:00 -0400", "cannot parse", '"02/Jan/2006:15:04:05 Z0700"'),
        (ISO, 1750000000000, "cannot parse", 'type "epoch" with the format "ms"'),
        (WITH_NAME, "2025-01-10 08:00:00 IST", "ambiguous time zone", "Asia/Kolkata"),
        (WITH_NAME, "2025-01-10 08:00:00 XYZ", "unknown time zone", "offset"),
    ],
)
def test_bad_times_say_why_and_what_to_do(spelling, value, reason, hint):
    error = refusal(reader(spelling), value)
    assert reason in error.reason
    assert hint in error.hint


def test_the_hosts_zone_is_never_used(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Kolkata")
        clock.tzset()
        try:
            assert reader(WITH_NAME, 0)("2025-01-10 08:00:00 PST") == "2025-01-10T16:00:00Z"
            assert reader("auto", 0)(datetime(2025, 1, 10, 8)) == "2025-01-10T08:00:00Z"
            assert "ambiguous" in refusal(reader(WITH_NAME), "2025-01-10 08:00:00 IST").reason
        finally:
            patch.undo()
            clock.tzset()


def test_the_columns_timezone_settles_an_abbreviation():
    assert reader(WITH_NAME, 0, timezone="Asia/Kolkata")("2025-01-10 08:00:00 IST") == "2025-01-10T02:30:00Z"
    assert reader(WITH_NAME, 0, timezone="America/Chicago")("2025-07-10 08:00:00 CST") == "2025-07-10T14:00:00Z"


def test_a_skipped_local_time_is_refused_and_a_repeated_one_is_the_first():
    read = reader("auto", 0, timezone="Europe/Paris")
    assert read("2025-03-30 01:59:59") == "2025-03-30T00:59:59Z"
    assert "does not exist" in refusal(read, "2025-03-30 02:30:00").reason
    assert read("2025-03-30 03:00:00") == "2025-03-30T01:00:00Z"
    assert read("2025-10-26 02:30:00") == "2025-10-26T00:30:00Z"
    assert read("2025-10-26 02:30:00 CET") == "2025-10-26T01:30:00Z"
    assert read("2025-10-26 03:00:00") == "2025-10-26T02:00:00Z"


@pytest.mark.parametrize(
    ("unit", "digits", "value", "expected"),
    [
        ("s", 3, Number("1750000000.123"), "2025-06-15T15:06:40.123Z"),
        ("seconds", 3, "1750000000.123", "2025-06-15T15:06:40.123Z"),
        ("s", 9, 1750000000.123, "2025-06-15T15:06:40.123000000Z"),
        ("s", 3, Number("1.75e9"), "2025-06-15T15:06:40.000Z"),
        ("s", 3, Decimal("-0.0001"), "1969-12-31T23:59:59.999Z"),
        ("cs", 3, " 175000000012 ", "2025-06-15T15:06:40.120Z"),
        ("ms", 0, 1700000000999, "2023-11-14T22:13:20Z"),
        ("ms", 6, "1750000000012.5", "2025-06-15T15:06:40.012500Z"),
        ("ns", 9, "1750000000123456789", "2025-06-15T15:06:40.123456789Z"),
    ],
)
def test_epochs_are_exact(unit, digits, value, expected):
    assert reader(unit, digits, "epoch")(value) == expected


def test_an_epoch_in_the_wrong_unit_is_told_the_right_one():
    assert 'format to "ms"' in refusal(reader("s", kind="epoch"), 1_750_000_000_000).hint
    assert "out of range" in refusal(reader("us", kind="epoch"), 2**62).reason
    column = DataType("epoch", "ms", 0)
    assert 'format to "s"' in times.unit_hint(column, times.reader(column)(1_750_000_000), NOW)
    assert times.unit_hint(column, "2010-01-01T00:00:00Z", NOW) == ""
    assert "no year" in times.unit_hint(DataType("datetime", "Jan _2"), "1970-06-15T00:00:00Z", NOW)


@pytest.mark.parametrize(("kind", "spelling"), [("epoch", "s"), ("datetime", "02/01/2006")])
def test_date_objects_bypass_the_format(kind, spelling):
    read = reader(spelling, 6, kind, timezone="+02:00")
    assert read(datetime(2025, 6, 15, 1, 2, 3, 4, UTC)) == "2025-06-15T01:02:03.000004Z"
    assert read(datetime(2025, 6, 15, 12)) == "2025-06-15T10:00:00.000000Z"
    assert read(date(2025, 6, 15)) == "2025-06-14T22:00:00.000000Z"
    assert read(time(12, 30)) == "1970-01-01T10:30:00.000000Z"


def test_a_null_value_stays_null_beside_times_of_the_same_second():
    read = reader("ms", kind="epoch", null_values=frozenset({"0", "-"}))
    assert [read(value) for value in (1, 0, "0", "-", "")] == ["1970-01-01T00:00:00.001Z", None, None, None, None]
    read = reader(ISO, null_values=frozenset({"2025-01-01T00:00:00.000Z"}), default="2000-01-01")
    assert read("2025-01-01T00:00:00.001Z") == "2025-01-01T00:00:00.001Z"
    assert read("2025-01-01T00:00:00.000Z") == read(None) == "2000-01-01T00:00:00.000Z"


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"spelling": "yyyy-MM-dd"}, "uses letters"),
        ({"spelling": "ms"}, 'use the type "epoch"'),
        ({"spelling": "RFC3339"}, '"auto" reads'),
        ({"spelling": "2023-11-25 10:30"}, 'its layout is "2006-01-02 15:04"'),
        ({"spelling": "%Y %Q"}, 'directive "%Q"'),
        ({"spelling": "(?P<year>"}, "not a valid regular expression"),
        ({"spelling": r"(?P<yaer>\d+)"}, 'try "year"'),
        ({"spelling": "2006", "kind": "epoch"}, "must be s, cs, ms, us or ns"),
        ({"spelling": "auto", "timezone": "new york"}, 'try "America/New_York"'),
        ({"spelling": "auto", "timezone": "localtime"}, "unknown timezone"),
        ({"spelling": "auto", "default": "soon"}, "does not suit"),
    ],
)
def test_a_bad_time_column_fails_when_it_is_built(settings, problem):
    with pytest.raises(SetupError, match=problem):
        reader(**settings)


def moments(rng, count):
    """Runs within a second, steps of hours, and leaps of years."""
    moment = datetime(2025, 3, 29, tzinfo=UTC)
    for _ in range(count):
        step = rng.choices([0, 1, 20_000, 10**8], [6, 2, 2, 0.2])[0]
        moment += timedelta(seconds=rng.randint(-step, step))
        yield moment.replace(microsecond=rng.choice([0, rng.randrange(1000) * 1000, rng.randrange(10**6)]))


def expected_text(moment, digits):
    return f"{moment:%Y-%m-%dT%H:%M:%S}" + f".{moment:%f}000"[: digits + 1 if digits else 0] + "Z"


def outcome(read, value):
    try:
        return read(value)
    except BadValue as error:
        return error.reason


def trimmed(moment):
    return f".{moment:%f}".rstrip(".0")


@pytest.mark.parametrize("digits", [0, 3, 9])
@pytest.mark.parametrize(
    ("spelling", "write"),
    [
        ("2006-01-02T15:04:05.000000Z07:00", lambda m: m.isoformat(timespec="microseconds").replace("+00:00", "Z")),
        ("2/Jan/2006:15:04:05 -0700", lambda m: f"{m.day}/{m:%b/%Y:%H:%M:%S}{trimmed(m)} {m:%z}"),
        ("%z %I:%M:%S.%f %p %F", lambda m: f"{m:%z %I:%M:%S.%f %p %Y-%m-%d}"),
        ("%z %Y%m%d%H%M%S%f", lambda m: f"{m:%z %Y%m%d%H%M%S%f}"),
        (REGEX + r"\.(?P<microsecond>\d{6})(?P<zone>.*)", lambda m: f"{m:%Y-%m-%d %H:%M:%S.%f%z}"),
        ("auto", lambda m: m.isoformat() if m.second % 2 else f"{m:%a, %d %b %Y %H:%M:%S}{trimmed(m)} {m:%z}"),
    ],
)
def test_remembered_times_equal_fresh_ones_and_datetimes(spelling, write, digits):
    rng = random.Random(digits)
    column = DataType("datetime", spelling, digits)
    read = times.reader(column)
    for moment in moments(rng, 400):
        text = write(moment.astimezone(timezone(timedelta(minutes=rng.choices([0, 330, -480], [8, 1, 1])[0]))))
        assert read(text) == expected_text(moment, digits)
        at = rng.randrange(len(text) // 2, len(text) + 1)
        damaged = text[:at] + rng.choice(["", "7", "x", "٣", " ", "."]) + text[at + rng.randrange(3) :]
        assert outcome(read, damaged) == outcome(times.reader(column), damaged)


@pytest.mark.parametrize("name", ["Europe/Paris", "Australia/Lord_Howe", "America/Santiago"])
def test_local_times_agree_with_zoneinfo_through_a_year(name):
    read, zone = reader("2006-01-02 15:04:05", 0, timezone=name), ZoneInfo(name)
    for step in range(0, 366 * 24 * 60, 97):
        local = (datetime(2025, 1, 1, tzinfo=UTC) + timedelta(minutes=step)).astimezone(zone).replace(fold=0)
        assert read(f"{local:%Y-%m-%d %H:%M:%S}") == expected_text(local.astimezone(UTC), 0)


@pytest.mark.parametrize("digits", [0, 3, 6, 9])
@pytest.mark.parametrize(("unit", "places"), [("s", 0), ("cs", 2), ("ms", 3), ("us", 6), ("ns", 9)])
def test_epochs_agree_with_datetime(unit, places, digits):
    read = reader(unit, digits, "epoch")
    for moment in moments(random.Random(places), 200):
        nanoseconds = (moment - times.EPOCH) // timedelta(microseconds=1) * 1000
        count = nanoseconds // 10 ** (9 - places)
        assert read(count) == read(str(count)) == times.render(count * 10 ** (9 - places), digits)
        assert read(Number(f"{Decimal(nanoseconds).scaleb(places - 9):f}")) == expected_text(moment, digits)
        assert times.render(nanoseconds, digits) == expected_text(moment, digits)
        assert times.to_nanoseconds(expected_text(moment, 9)) == nanoseconds
