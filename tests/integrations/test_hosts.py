"""A plug-in imports its host only when it is itself imported, and names the version it needs."""

import importlib
import importlib.metadata
import subprocess
import sys
from pathlib import Path

import pytest

from failclass import integrations
from failclass.integrations._hosts import require

HOSTS = sorted(path.stem for path in Path(integrations.__file__).parent.glob("[a-z]*.py"))


def test_the_package_imports_no_host():
    code = f"import sys, failclass.integrations; print(set({HOSTS}) & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(("installed", "said"), [(False, "it is not"), (True, "0.9.1 is")])
def test_a_missing_or_old_host_is_named(host, installed, said, monkeypatch):
    monkeypatch.delitem(sys.modules, f"failclass.integrations.{host}", raising=False)
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: installed or None)
    monkeypatch.setattr(importlib.metadata, "version", lambda _: "0.9.1")
    with pytest.raises(ImportError, match=rf"needs \S*{host}\S* [\d.]+ or later.*{said} installed"):
        importlib.import_module(f"failclass.integrations.{host}")


@pytest.mark.parametrize("version", ["1.3", "1.3.0b2", "1.10.0", "2.0", "1!0+dev"])
def test_a_new_enough_host_is_taken(version, monkeypatch):
    monkeypatch.setattr(importlib.metadata, "version", lambda _: version)
    require("json", "1.3")


def test_a_vendored_host_is_taken_but_not_one_that_lacks_the_part():
    require("json", "1.3")
    with pytest.raises(ImportError, match=r"needs json-sdk 1\.3 or later, as in JSON 3"):
        require("json", "1.3", "json-sdk", of="JSON 3")
