"""Writes the cluster's configuration from site.toml, secured.toml and the environment."""

import getpass
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
HADOOP = HERE / "bin" / "hadoop"
SECURED = bool(os.environ.get("NEARKIN_HADOOP_SECURED"))
_USUAL_STATE = HERE.parent / "var" / ("hadoop-secured" if SECURED else "hadoop")
STATE = Path(os.environ.get("NEARKIN_HADOOP_STATE") or _USUAL_STATE).resolve()
CONF = STATE / "conf"
_FIRST_PORT = int(os.environ.get("NEARKIN_HADOOP_PORT") or 18020)
PORTS = range(_FIRST_PORT, _FIRST_PORT + 20)
# Under docker-compose each daemon is a host, named after it, on a network of their own.
_SEPARATE_HOSTS = bool(os.environ.get("NEARKIN_HADOOP_SEPARATE_HOSTS"))
_HOSTS = ("namenode", "datanode", "resourcemanager", "nodemanager", "historyserver")

# Of the secured cluster.
NODES = ("node1", "node2", "node3")
DOMAIN = "nearkin.test"
REALM = DOMAIN.upper()
OWN = STATE / "own"
STORE_PASSWORD = "no-secret"

DATANODES = len(NODES) if SECURED else 1 if _SEPARATE_HOSTS else 2

_JAVA_OPTIONS = (
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    "-Djava.net.preferIPv4Stack=true",
    # These JVMs live for seconds or only move bytes, so the optimising compiler costs more than it gains.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
)


def java_options() -> list[str]:
    return [*_JAVA_OPTIONS, *([f"-Djava.security.krb5.conf={CONF / 'krb5.conf'}"] if SECURED else [])]


def host(daemon: str) -> str:
    if SECURED:
        return "0.0.0.0" if daemon == "nodemanager" else f"{NODES[-1]}.{DOMAIN}"
    return daemon if _SEPARATE_HOSTS else "localhost"


@cache
def jars(profile: str = "cluster") -> Path:
    fetched = subprocess.run([HERE / "fetch-jars", profile], stdout=subprocess.PIPE, text=True)
    if fetched.returncode:
        sys.exit(f"Maven couldn't fetch the {profile} jars.")
    folder = Path(fetched.stdout.strip())
    return _without_native_code(folder) if SECURED and profile == "cluster" else folder


def _without_native_code(plain: Path) -> Path:
    """The same jars, with SecureIOUtils.java in place of Hadoop's class."""
    source = HERE / "SecureIOUtils.java"
    folder = plain.with_name(f"{plain.name}-secured-{hashlib.sha256(source.read_bytes()).hexdigest()[:8]}")
    if not folder.exists():
        with TemporaryDirectory(dir=plain.parent) as name:
            copy, tools = shutil.copytree(plain, Path(name, "jars")), java_home() / "bin"
            subprocess.run([tools / "javac", "-proc:none", "-cp", f"{plain}/*", "-d", name, source], check=True)
            subprocess.run([tools / "jar", "uf", *copy.glob("hadoop-common-*.jar"), "-C", name, "org"], check=True)
            copy.rename(folder)
    return folder


def java_home() -> Path:
    return Path(os.environ.get("JAVA_HOME") or Path(shutil.which("java") or "java").resolve().parents[1])


def class_archive() -> Path:
    """Where the classes that jobs load are kept, ready to be mapped, for this Java and these jars."""
    java = hashlib.sha256((java_home() / "release").read_bytes()).hexdigest()[:8]
    return jars().with_name(f"{jars().name}-{java}.jsa")


def use_cluster() -> None:
    """Do for this process and its children what env.sh does for a shell."""
    os.environ |= {"HADOOP_HOME": str(HERE), "HADOOP_CONF_DIR": str(CONF)}
    os.environ["PATH"] = f"{HADOOP.parent}:{os.environ['PATH']}"


def configure() -> None:
    options = " ".join([*java_options(), f"-XX:SharedArchiveFile={class_archive()}"])
    values = {
        **{daemon: host(daemon) for daemon in _HOSTS},
        **{node: f"{node}.{DOMAIN}" for node in NODES},
        "realm": REALM,
        "own": OWN,
        "store_password": STORE_PASSWORD,
        "bind": "0.0.0.0" if _SEPARATE_HOSTS or SECURED else "127.0.0.1",
        "port": PORTS,
        "replicas": DATANODES,
        "state": STATE,
        "user": getpass.getuser(),
        "jars": jars(),
        "memory_mb": os.environ.get("NEARKIN_HADOOP_MEMORY_MB") or 10240,
        # The class archive holds only if its jars start the classpath.
        "container_options": f"{options} -cp {jars()}/\\*:$CLASSPATH",
    }
    CONF.mkdir(parents=True, exist_ok=True)
    for name, properties in _files().items():
        root = ElementTree.Element("configuration")
        if included := properties.pop("include", None):
            ElementTree.SubElement(root, "{http://www.w3.org/2001/XInclude}include", href=str(CONF / included))
        for key, value in properties.items():
            entry = ElementTree.SubElement(root, "property")
            ElementTree.SubElement(entry, "name").text = key
            text = value.format(**values) if isinstance(value, str) else json.dumps(value)
            ElementTree.SubElement(entry, "value").text = text
        ElementTree.indent(root)
        ElementTree.ElementTree(root).write(CONF / name)
    shutil.copy(HERE / "log4j.properties", CONF)
    with zipfile.ZipFile(next(jars("webapps").glob("*.jar"))) as jar:
        jar.extractall(CONF, [name for name in jar.namelist() if name.startswith("webapps/")])
    (CONF / "hadoop-env.sh").write_text(_exports(JAVA_HOME=java_home(), HADOOP_JARS=jars(), HADOOP_OPTS=options))
    (STATE / "env.sh").write_text(
        _exports(HADOOP_HOME=HERE, HADOOP_CONF_DIR=CONF) + 'export PATH="$HADOOP_HOME/bin:$PATH"\n'
    )


def _files() -> dict[str, dict[str, Any]]:
    files = tomllib.loads((HERE / "site.toml").read_text())
    for name, changes in tomllib.loads((HERE / "secured.toml").read_text()).items() if SECURED else ():
        properties = files.setdefault(name, {})
        for key in changes.pop("unset", ()):
            del properties[key]
        properties |= changes
    return files


def _exports(**variables: object) -> str:
    return "".join(f"export {name}={shlex.quote(str(value))}\n" for name, value in variables.items())
