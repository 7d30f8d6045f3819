"""What ``nearkin compile`` runs. It takes most of a minute even with every kernel in the cache."""

import re
from pkgutil import resolve_name

from nearkin.cli.compile.rehearsal import rehearse
from nearkin.kernels.compile import Kernel
from tests.conftest import PROJECT

PACKAGES = PROJECT / "include/mr"
ONLY_ON_YARN = {"nearkin.engines.hadoop.probe"}


def test_it_reaches_every_kernel():
    rehearse()
    kernels = {
        f"{module}:{name}": resolve_name(f"{module}:{name}")
        for file in PACKAGES.rglob("*.py")
        if (module := ".".join(file.relative_to(PACKAGES).with_suffix("").parts)) not in ONLY_ON_YARN
        for name in re.findall(r"^@kernel.*\ndef (\w+)", file.read_text(), re.MULTILINE)
    }
    reached = [one for one in kernels.values() if one._linked]
    for one in reached:
        reached += [callee for callee in one._globals.values() if isinstance(callee, Kernel) and callee not in reached]
    assert len(kernels) > 60
    assert [name for name, one in kernels.items() if one not in reached] == []
