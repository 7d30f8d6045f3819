"""The days that a backfill's two moments stand for."""

from datetime import date, datetime, timedelta, tzinfo

_MINUTE, _HOUR, _DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
# Offsets from UTC span more than a day, so -11 looks like +13. More people live in New Zealand than in Pago Pago.
_WESTMOST = timedelta(hours=-10)


def picked_days(earliest: datetime, latest: datetime, zone: tzinfo) -> tuple[date, date]:
    """The first and the last, as they were typed, or picked in a browser.

    Airflow's dialog sends the start of the first day and the end of the last, in the browser's time zone, converted
    to UTC. It doesn't send the zone, but the end of a day gives its offset away.
    """
    typed = earliest.date(), latest.date()
    # The dialog ends a day at 23:59:59.999, or at 23:59 once the date has been picked twice.
    is_marked = (latest.second, latest.microsecond) == (59, 999_000)
    if latest.utcoffset() or latest.minute % 15 != 14 or not (is_marked or latest.second == latest.microsecond == 0):
        return typed
    offset = (-_since_midnight(latest) - _MINUTE - _WESTMOST) % _DAY + _WESTMOST
    if (own := latest.astimezone(zone).utcoffset()) is not None and not (own - offset) % _DAY:
        offset = own
    # The clocks may change between the two days.
    start = earliest + offset + _HOUR
    if _since_midnight(start) <= 2 * _HOUR:
        return start.date(), (latest + offset).date()
    return ((earliest + offset).date(), (latest + offset).date()) if is_marked else typed


def _since_midnight(moment: datetime) -> timedelta:
    return timedelta(hours=moment.hour, minutes=moment.minute)
