"""MySQL's option ``ssl_mode`` for PyMySQL, which doesn't know it."""

import sqlalchemy as sa

from nearkin.errors import InputError

# With these SQLAlchemy makes PyMySQL require TLS, and check the certificate if an authority is named.
_OPTIONS: dict[str, dict[str, str]] = {
    "DISABLED": {"ssl_disabled": "true"},
    "PREFERRED": {},
    "REQUIRED": {"ssl_check_hostname": "false"},
    "VERIFY_CA": {"ssl_check_hostname": "false"},
    "VERIFY_IDENTITY": {"ssl_check_hostname": "true"},
}
_NAMES = "ssl_mode", "ssl-mode"


def with_tls_options(url: sa.URL) -> sa.URL:
    given = next((str(url.query[name]).upper() for name in _NAMES if name in url.query), None)
    if "ssl" in url.query or given not in (None, *_OPTIONS):
        raise InputError(f"To ask MySQL for TLS, give ssl_mode as one of {', '.join(_OPTIONS)}.")
    if given is None:
        return url
    if given.startswith("VERIFY") and not url.query.keys() & {"ssl_ca", "ssl_capath"}:
        raise InputError(f"The ssl_mode {given} needs the certificate of an authority. Name its file in ssl_ca.")
    return url.difference_update_query(_NAMES).update_query_dict(_OPTIONS[given])
