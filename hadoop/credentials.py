"""The secured cluster's Kerberos realm and TLS certificates, made afresh for each cluster."""

import secrets
import subprocess
import sys
from functools import cache
from pathlib import Path

from configuration import CONF, DOMAIN, HERE, NODES, OWN, REALM, STORE_PASSWORD, java_home
from hosts import EDGE, FOLDERS, on
from processes import Words, run

USER = "ada"
KDC_HOST = NODES[-1]

_KRB5_CONF = """\
[libdefaults]
default_realm = {realm}
ticket_lifetime = 30d
dns_lookup_kdc = false
dns_canonicalize_hostname = false
rdns = false
udp_preference_limit = 1

[realms]
{realm} = {{
    kdc = {kdc}
    database_name = {own}/principals
    key_stash_file = {own}/stash
    max_life = 30d
}}

[domain_realm]
.{domain} = {realm}

[dbmodules]
db_module_dir = {modules}
"""


@cache
def _kerberos() -> Path:
    fetched = subprocess.run([HERE / "fetch-kerberos"], stdout=subprocess.PIPE, text=True)
    if fetched.returncode:
        sys.exit("apt couldn't fetch MIT Kerberos. The secured cluster needs Debian or Ubuntu, and apt-get update.")
    return Path(fetched.stdout.strip())


def _libraries() -> Path:
    return next(_kerberos().glob("usr/lib/*/krb5")).parent


def kerberos_programs() -> Path:
    """The folder of kinit and klist."""
    return _kerberos() / "usr" / "bin"


def kdc_program(name: str, *arguments: str) -> Words:
    settings = f"LD_LIBRARY_PATH={_libraries()}", f"KRB5_KDC_PROFILE={CONF / 'krb5.conf'}"
    return ["env", *settings, _kerberos() / "usr" / "sbin" / name, *arguments]


def make_realm() -> None:
    """A node's keytab has its daemons' keys. The edge's has the user's and, for setting up, the superuser's."""
    values = {"realm": REALM, "domain": DOMAIN, "kdc": f"{KDC_HOST}.{DOMAIN}", "own": OWN}
    (CONF / "krb5.conf").write_text(_KRB5_CONF.format(**values, modules=_libraries() / "krb5/plugins/kdb"))
    run(*on(KDC_HOST, *kdc_program("kdb5_util", "create", "-s", "-P", secrets.token_hex())))
    principals = {node: [f"hadoop/{node}.{DOMAIN}", f"HTTP/{node}.{DOMAIN}"] for node in NODES}
    for host, names in (principals | {EDGE: [USER, "hadoop"]}).items():
        for name in names:
            for request in (["addprinc", "-randkey", name], ["ktadd", "-k", f"{OWN}/issued", name]):
                run(*on(KDC_HOST, *kdc_program("kadmin.local", "-p", "root", *request)))
        (FOLDERS / KDC_HOST / "issued").rename(FOLDERS / host / "keytab")


def log_in(principal: str, ticket: str) -> dict[str, str]:
    """On the edge. Returns the environment that uses the ticket."""
    environment = {"KRB5CCNAME": f"FILE:{OWN / ticket}"}
    run(kerberos_programs() / "kinit", "-k", "-t", OWN / "keytab", principal, **environment)
    return environment


def make_certificates() -> None:
    authority, its_key = CONF / "authority.pem", FOLDERS / EDGE / "authority.key"
    new = "openssl", "req", "-x509", "-days", "30", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"
    run(*new, "-subj", "/CN=Nearkin's tests", "-addext", "keyUsage=keyCertSign", "-keyout", its_key, "-out", authority)
    for node in NODES:
        key, certificate, store = (FOLDERS / node / f"certificate.{kind}" for kind in ("key", "pem", "p12"))
        run(
            *(*new, "-subj", f"/CN={node}.{DOMAIN}", "-CA", authority, "-CAkey", its_key),
            *("-addext", f"subjectAltName=DNS:{node}.{DOMAIN}", "-addext", "basicConstraints=CA:FALSE"),
            *("-keyout", key, "-out", certificate),
        )
        run(
            *("openssl", "pkcs12", "-export", "-inkey", key, "-in", certificate),
            *("-out", store, "-passout", f"pass:{STORE_PASSWORD}"),
        )
    (CONF / "trusted.p12").unlink(missing_ok=True)
    run(
        *(java_home() / "bin" / "keytool", "-importcert", "-noprompt", "-file", authority),
        *("-keystore", CONF / "trusted.p12", "-storepass", STORE_PASSWORD),
    )
