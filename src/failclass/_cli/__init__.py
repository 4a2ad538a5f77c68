"""The command line: its options, and how errors reach the user. Each command has its own file."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Callable, Sequence

from .. import __version__, _exit_codes
from .._loading import load_policy
from .._policy import Policy
from .._text import clean
from .._values import Verdict
from ..adapters._status import VERDICTS, checked_codes
from .backtest import add_backtest_options, backtest
from .check import check
from .classify import FROM_CHOICES, decide, record_kind
from .rules import list_rules
from .run import run


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    options = _parser().parse_args(arguments)
    try:
        action: Callable[..., int] = options.action
        if action is run:  # It must hold the signals before it opens any file.
            return run(options)
        policy = load_policy(options.policy) if options.policy else Policy()
        status = action(options, policy)
        print(end="", flush=True)
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python complains again as it exits.
        return 141
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        fault = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except ValueError as error:
        fault = str(error)
    for line in fault.splitlines():
        print(f"failclass: {clean(line, 1000)}", file=sys.stderr)
    return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="failclass", description="A job died: retry, count and retry, or abort?"
    )
    parser.add_argument("--version", action="version", version=f"failclass {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Callable[..., int], about: str) -> Callable[..., object]:
        sub = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        sub.set_defaults(action=action)
        add = sub.add_argument
        if name == "check":
            add("policy", nargs="?", metavar="POLICY", help="a TOML file; default: the catalog")
        else:
            add("--policy", action=_LastPolicy, metavar="FILE", help="limits and rules, in TOML")
        if name in ("classify", "run"):
            add("--history", metavar="FILE", help="read, then replaced; absent at first")
            add("--log", action="append", default=[], metavar="FILE", help="a further log")
            add("--host", help="where the job ran, to exclude it after a host's fault")
            add("--setup", metavar="TEXT", help="such as mem=16G; a new one forgets the repeats")
            add(
                "--status-codes",
                type=_status_codes,
                metavar="ABORT,COUNT,RETRY",
                help="exit with these codes, in place of 93,210,211",
            )
        return add

    add = command("classify", decide, "decide about one attempt from its logs or records")
    add("inputs", nargs="*", metavar="LOG", help="one for each worker; - is standard input")
    add("--from", dest="kind", type=record_kind, help=f"the inputs are records: {FROM_CHOICES}")
    add("--exit-code", type=_exit_code, metavar="N", help="such as 1, 137, -9 or SIGKILL")
    add("--preempted", action="store_true", help="the platform says that it preempted the job")
    add("--reason", help="the platform's word, such as OOMKilled or NODE_FAIL")
    add("--stopped-for", choices=("peer", "hang"), help="why the launcher itself ended the job")
    add(
        "--peer-log",
        action="append",
        default=[],
        metavar="FILE",
        help="the log of a worker that the launcher ended because another had failed",
    )
    add("--attempt", metavar="ID", help="asking again with the same id charges only once")
    add("--progress", type=float, metavar="N", help="a number that grows, such as the saved step")
    add("--runtime", type=float, metavar="SECONDS", help="how long the attempt ran")
    add("--spare-hosts", type=int, metavar="N", help="hosts that are free to replace bad ones")
    add("--json", action="store_true", help="print the decision as JSON")
    add("--explain", action="store_true", help="also show what else matched, and why it lost")
    add("--status", action="store_true", help="exit 93 (abort), 210 (count) or 211 (retry)")

    add = command("run", run, "run a command once; exit 0, 93 (abort), 210 (count) or 211 (retry)")
    add("--report", metavar="FILE", help="write the decision there, as JSON")
    add("--progress-file", metavar="FILE", help="read the progress there when the command ends")
    add("--termination-log", metavar="FILE", help="write the findings there, for Kubernetes")
    add("--no-wait", action="store_true", help="start at once, whatever delay the history holds")
    add("--dry-run", action="store_true", help="report the verdict; keep the exit code; never wait")
    add("command", nargs=argparse.REMAINDER, action=_Command, metavar="-- COMMAND")

    add_backtest_options(command("backtest", backtest, "show what it would have done to old jobs"))
    command("check", check, "run each rule's examples, and report shadowed rules")
    add = command("rules", list_rules, "list the rules in force")
    add("--json", action="store_true", help="print the whole rules as JSON")
    return parser


class _LastPolicy(argparse.Action):
    def __call__(
        self, _: object, namespace: argparse.Namespace, path: object, flag: object = None
    ) -> None:
        if namespace.policy not in (None, path):
            warning = (
                f"only the last --policy is used, so {namespace.policy} is not. To use both, "
                f"list it under `extends` in {path}"
            )
            print(f"failclass: warning: {clean(warning, 1000)}", file=sys.stderr)
        namespace.policy = path


class _Command(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[str] | None,
        option_string: str | None = None,
    ) -> None:
        words = list(values or ())
        namespace.command = words[1:] if words[:1] == ["--"] else words
        if not namespace.command:
            parser.error("give a command after --")


def _status_codes(text: str) -> dict[Verdict, int]:
    try:
        return dict(zip(VERDICTS, checked_codes(text), strict=True))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _exit_code(text: str) -> int:
    with contextlib.suppress(ValueError):
        return int(text)
    with contextlib.suppress(ValueError):
        (code,) = _exit_codes.span(text)
        return code
    raise argparse.ArgumentTypeError(f"expected a number or a signal's name, not {text!r}")
