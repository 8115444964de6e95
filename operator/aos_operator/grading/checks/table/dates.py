"""Dates as programs write them, and as spreadsheets write them again."""

import re
from contextlib import suppress
from datetime import datetime
from enum import Enum

_CLOCK = r"(?:[T ](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?(?: ?(?P<half>[AaPp])[Mm])?)?"
_YEAR_FIRST = re.compile(rf"(?P<year>\d{{4}})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?){_CLOCK}", re.ASCII)
_YEAR_LAST = re.compile(rf"(?P<one>\d\d?)(?P<gap>[-/.])(?P<two>\d\d?)\2(?P<year>\d{{4}}){_CLOCK}", re.ASCII)
_ISO_WITH_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[-+:.\dZ]*", re.ASCII)


class DateOrder(Enum):
    DAY_FIRST = "day first"
    MONTH_FIRST = "month first"


def date_readings(text: str) -> dict[DateOrder, datetime]:
    """What the text means under each order that it can have."""
    dates: dict[DateOrder, datetime | None] = {}
    if found := _YEAR_FIRST.fullmatch(text):
        dates = dict.fromkeys(DateOrder, _date(found, found["month"], found["day"]))
    elif found := _YEAR_LAST.fullmatch(text):
        dates[DateOrder.DAY_FIRST] = _date(found, found["two"], found["one"])
        if found["gap"] != ".":  # nobody who writes points puts the month first
            dates[DateOrder.MONTH_FIRST] = _date(found, found["one"], found["two"])
    elif _ISO_WITH_TIME.fullmatch(text):
        with suppress(ValueError):
            dates = dict.fromkeys(DateOrder, datetime.fromisoformat(text))
    return {order: date for order, date in dates.items() if date}


def _date(found: re.Match[str], month: str, day: str) -> datetime | None:
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] in "Pp" else 0)
    try:
        return datetime(int(found["year"]), int(month), int(day), hour, minute, second)
    except ValueError:
        return None
