"""The shipped adapters and plug-ins are written as a stranger's would be."""

import ast
import inspect
import typing
from pathlib import Path
from types import SimpleNamespace

import attrs
import pytest
from samples import ECC, RESET

import failclass
from failclass import (
    Failure,
    Findings,
    Verdict,
    adapters,
    classify,
    files,
    integrations,
    mark_stopped_peers,
)
from failclass._failure import PHASES
from failclass._policy import WAIVABLE_LAWS

MODULES = sorted(Path(adapters.__file__).parent.glob("*.py"))
MODULES += sorted(Path(integrations.__file__).parent.glob("*.py"))
SHIPPED = [getattr(adapters, name) for name in adapters.__all__ if name.startswith("from_")]
PUBLIC = {None: failclass.__all__, "files": files.__all__}
# The ways into a snapshot, findings and a history.
INSIDES = {"exception", "found", "last_words", "digest", "counters", "tail"}


def trespasses(source):
    nodes = list(ast.walk(ast.parse(source)))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    for node in nodes:
        if isinstance(node, ast.Import):
            allowed = all(alias.name.split(".")[0] != "failclass" for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level > 1:
            public = PUBLIC.get(node.module, ()) if node.level == 2 else ()
            allowed = all(alias.name in public for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            allowed = node.level or node.module.split(".")[0] != "failclass"
        elif isinstance(node, ast.Attribute):
            private = node.attr.startswith("_") and not node.attr.endswith("__")
            inside = node.attr in INSIDES and node not in called  # submitit has `exception()`.
            allowed = ast.unparse(node.value) == "self" or not (private or inside)
        else:
            continue
        if not allowed:
            yield ast.unparse(node)


@pytest.mark.parametrize("path", MODULES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_only_public_names_are_used(path):
    assert list(trespasses(path.read_text("utf-8"))) == []


@pytest.mark.parametrize(
    "source",
    [
        "from .._failure import Failure",
        "from .. import _text",
        "from .. import files",
        "from ..files import scan_stream",
        "from failclass import Failure",
        "import failclass.files",
        "failure.exception[0]",
        "scanner._scan",
    ],
)
def test_a_trespass_is_seen(source):
    assert list(trespasses(source))


@pytest.mark.parametrize("adapter", SHIPPED, ids=lambda adapter: adapter.__name__)
def test_a_shipped_adapter_fits_the_protocol(adapter):
    assert isinstance(adapter, adapters.Adapter)
    inspect.signature(adapter).bind("only the record")
    assert typing.get_type_hints(adapter)["return"] in (list[Failure], list[Failure | Findings])


@pytest.mark.parametrize("adapter", [adapters.from_torch, adapters.from_submitit])
def test_a_wrong_policy_is_refused_though_there_is_no_log(adapter):
    with pytest.raises(TypeError, match="must be a Policy"):
        adapter(KeyError(), "policy.toml")


def test_an_imported_policy_names_every_phase_and_waiver():
    policy = adapters.kubeflow_policy("Never")
    assert (set(policy.rules[-1].phase), set(policy.waive)) == (set(PHASES), set(WAIVABLE_LAWS))


@pytest.mark.parametrize(
    "message", ["Signal 9 (SIGKILL) received by PID 7", "To enable traceback see: the manual"]
)
def test_the_core_and_the_adapter_both_pass_over_torchs_placeholders(message):
    error = RuntimeError()
    error.failures = {0: SimpleNamespace(local_rank=0, exitcode=-9, message=message)}
    assert adapters.from_torch(error)[0].log is None
    assert message not in repr(Failure(exception=error))


def test_a_verdict_has_its_exit_code():
    assert [verdict.exit_code for verdict in Verdict] == [211, 210, 93]


def test_a_groups_members_can_be_given_hosts():
    error = RuntimeError("2 workers failed")
    error.failures = {0: RuntimeError(RESET), 1: RuntimeError(ECC)}
    whole = Failure(exception=error, log="starting", exit_code=1, source="job")
    parts = whole.split()
    assert [(part.rank, part.log, part.exit_code, part.source) for part in parts] == [
        (None, "starting", 1, "job"),
        (0, None, None, "job"),
        (1, None, None, "job"),
    ]
    assert classify(parts).fingerprint == classify(whole).fingerprint
    placed = [attrs.evolve(part, host=f"gpu-{part.rank}") for part in parts[1:]]
    assert classify(placed).exclude_hosts == ("gpu-1",)


def test_a_failure_with_no_exception_stays_whole():
    failure = Failure(log=ECC)
    assert (failure.split(), failure.causes()) == ([failure], [])


def test_causes_run_from_the_root_and_leave_out_what_was_handled():
    outer, root = RuntimeError("outer"), OSError("root")
    outer.__cause__, root.__context__ = root, KeyError("handled")
    assert Failure(exception=outer).causes() == [
        (("OSError", "Exception", "BaseException"), "root"),
        (("RuntimeError", "Exception", "BaseException"), "outer"),
    ]


def test_peers_are_stopped_only_after_a_death():
    died, stopped = Failure(exit_code=-11), Failure(exit_code=-15)
    hung = Failure(exit_code=-15, stopped_for="hang")
    assert mark_stopped_peers([died, stopped, hung]) == [died, Failure(stopped_for="peer"), hung]
    assert mark_stopped_peers([stopped, stopped]) == [stopped, stopped]
