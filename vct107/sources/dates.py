"""Turn upload dates, as people write them, into ISO 8601 in UTC.

A date keeps the precision that it has: "2010", "2010-04", "2010-04-03" or "2010-04-03T12:30:00Z".
Of a date that can be read two ways, only what the readings share is kept.
"""

import re
import unicodedata
from datetime import UTC, date, datetime, time
from typing import Literal

from dateutil import parser

DateOrder = Literal["dmy", "mdy", "ymd"]

ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
_NO_DATE = {"", "-", "?", "na", "n/a", "#n/a", "nan", "nat", "none", "null", "unknown", "\\n"}
_THREE_NUMBERS = re.compile(r"(\d{1,2})[-/. ] ?(\d{1,2})[-/. ] ?(\d{4}|\d{1,2})(?![\d:])(.*)")
_PLAIN_TIME = r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,9})?(?:Z|[-+](?:0\d|1[0-4]):?[0-5]\d)?"
_PLAIN_ISO = re.compile(rf"(?:19|20)\d\d-\d\d-\d\d(?:[T ]{_PLAIN_TIME})?", re.ASCII)
_MAX_CHARACTERS = 200
_ADVICE = "Write a year, an ISO date such as 2010-04-03, or Unix seconds"


def possible_orders(text: str) -> frozenset[DateOrder]:
    """Return the orders of day, month and year that `text` does not rule out for its column."""
    if _PLAIN_ISO.fullmatch(text) or len(text) > _MAX_CHARACTERS:
        return frozenset(ORDERS)
    return frozenset(_readings(_respelled(text)) or ORDERS)


def needs_order(text: str) -> bool:
    """Tell whether `text` stands for different days in different orders."""
    return len(set(_readings(_respelled(text)).values())) > 1


def read_date(
    text: str, orders: frozenset[DateOrder] = frozenset(ORDERS), heading: str = "uploaded"
) -> str | None:
    """Return a date in ISO 8601, or None for an empty one.

    A date that is wrong or of uncertain year raises a `ValueError` that says how to mend it. `orders` are
    those that the whole column allows; it is empty where the column mixes them.
    """
    if text.lower() in _NO_DATE or text.startswith(("0000-00-00", "0000:00:00")) or not text.strip(" :"):
        return None
    if len(text) > _MAX_CHARACTERS:
        raise ValueError(f"{heading} has over {_MAX_CHARACTERS} characters, so it is not a date. {_ADVICE}")
    try:
        if _PLAIN_ISO.fullmatch(text):  # Most dates are, and the general way is several times slower.
            return _iso(datetime.fromisoformat(text))
        candidates = _candidates(_respelled(text), orders)
    except (ValueError, ArithmeticError, OSError) as error:
        raise ValueError(f"{heading} is {text!r:.60}, which {_problem_with(text, orders)}") from error
    if len(years := sorted({candidate[:4] for candidate in candidates})) > 1:
        raise ValueError(
            f"{heading} is {text!r}, which could be in {' or '.join(years)}. Write an ISO date, with its "
            'offset from UTC if it has a zone, or set source.date_order to "dmy", "mdy" or "ymd"'
        )
    if not "1800" <= years[0] <= "2200":
        raise ValueError(f"{heading} is {text!r}, which would be in the year {years[0]}. {_ADVICE}")
    for length in (20, 10, 7):  # To the second, the day and the month.
        if len(shared := {candidate[:length] for candidate in candidates}) == 1:
            return shared.pop()
    return years[0]


def from_unix(seconds: float) -> str:
    """Return Unix seconds as an ISO 8601 date in UTC."""
    return _iso(datetime.fromtimestamp(seconds, UTC))


def _problem_with(text: str, orders: frozenset[DateOrder]) -> str:
    if re.fullmatch(r"[2-5]\d{4}([.,]\d+)?", text):  # Counted from 1900 or from 1904, by workbook.
        return "looks like a spreadsheet's count of days. Format the column as dates, and save it again"
    if re.fullmatch(r"\d[.,]\d+[eE]\+?\d+", text):
        return "is a number that a spreadsheet rounded. Format the column as whole numbers, and save it again"
    if orders and not orders & possible_orders(text):
        return f"is not in the order {' or '.join(sorted(orders))}. Correct it, or source.date_order"
    return f"is not a date. {_ADVICE}"


def _respelled(text: str) -> str:
    """Respell the dates of cameras, browsers and East Asian spreadsheets, which dateutil gets wrong."""
    text = unicodedata.normalize("NFKC", text)
    text = re.sub(r"^(\d{4})[:年](\d\d?)[:月](\d\d?)日?", r"\1-\2-\3", text)
    text = _respelled_clock(text) if "24:" in text or ":60" in text else text
    return re.sub(r"(?:GMT|UTC)([-+][\d:]+)(?: \(.*\))?$", r"\1", text)  # dateutil reads GMT+2 as GMT-2.


def _respelled_clock(text: str) -> str:
    """Respell a leap second, and the hour 24, by which some phones mean the first hour of the same day."""
    text = re.sub(r"(\d:\d\d):60\b", r"\1:59", text)
    text = re.sub(r"[ T]24:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?$", "", text)
    return re.sub(r"(?<=[ T])24(?=:[0-5]\d)", "00", text)


def _candidates(text: str, orders: frozenset[DateOrder]) -> list[str]:
    """Return each ISO date that a text can stand for."""
    if number := re.fullmatch(r"(\d+)(?:[.,]0+)?|(\d{9,10})[.,]\d+", text):
        return [_from_number(number[1] or number[2])]
    if match := _THREE_NUMBERS.fullmatch(text):
        readings = _readings(text)
        days = [day for order, day in readings.items() if order in orders or not orders]
        if not days:
            raise ValueError("no such day")
        return [candidate for day in days for candidate in _from_free_text(f"{day} {match[4]}")]
    if re.fullmatch(r"[-+]?\d+[.,]?\d*e[-+]?\d+", text, re.IGNORECASE):
        raise ValueError("a number that a spreadsheet rounded")
    return _from_free_text(text)


def _from_number(digits: str) -> str:
    match len(digits):
        case 4:
            return digits
        case 8 | 12 | 14 if digits < "22":  # As milliseconds, these twelve digits would be before 1977.
            return _iso(datetime.strptime(digits.ljust(14, "0"), "%Y%m%d%H%M%S").replace(tzinfo=UTC))
        case 9 | 10:
            return from_unix(int(digits))
        case 12 | 13 | 15 | 16 | 18 | 19:  # Milli-, micro- or nanoseconds, as JavaScript and pandas count.
            return from_unix(int(digits) // 1000 ** (len(digits) // 3 - 3))
    raise ValueError("neither a year nor a Unix time")


def _readings(text: str) -> dict[DateOrder, date]:
    """Return the day that three numbers such as 03/04/10 stand for, in each order that is possible."""
    match = _THREE_NUMBERS.fullmatch(text)
    if not match:
        return {}
    readings = {}
    for order in ORDERS:
        part = dict(zip(order, match.groups(), strict=False))
        year_code = "%Y" if len(part["y"]) == 4 else "%y"
        try:
            moment = datetime.strptime(f"{part['y']} {part['m']} {part['d']} +0000", f"{year_code} %m %d %z")
        except ValueError:
            continue
        if year_code == "%Y" or moment.year <= datetime.now(UTC).year:
            readings[order] = moment.date()
    return readings


def _from_free_text(text: str) -> list[str]:
    try:
        return [_iso(datetime.fromisoformat(text))]
    except ValueError:
        pass
    # Parsed under two sets of guesses, a part that the text leaves open (the day, the year, what a
    # zone's name means) comes out differently, and so is not kept.
    day_first = not text[:4].isdigit()
    return [
        _parse_with_defaults(text, date(1904, 1, 1), 14),
        _parse_with_defaults(text, date(1908, 12, 28), -12, day_first),
    ]


def _parse_with_defaults(text: str, default: date, unknown_zone_hours: int, day_first: bool = False) -> str:
    def offset_s(name: str | None, offset: int | None) -> int:
        if offset is not None:
            return offset
        return unknown_zone_hours * 3600 if name else 0

    moment = parser.parse(
        text, default=datetime.combine(default, time()), tzinfos=offset_s, dayfirst=day_first
    )
    if moment.year == default.year and str(default.year) not in text:
        raise ValueError("no year")
    return _iso(moment)


def _iso(moment: datetime) -> str:
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    text = moment.replace(tzinfo=None).isoformat(timespec="seconds")
    return text[:10] if text.endswith("T00:00:00") else f"{text}Z"
