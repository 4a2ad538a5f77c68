"""What launchers, terminals and peers add to a failure without changing what happened."""

from __future__ import annotations

import codecs
import functools
import re
from collections.abc import Iterator
from typing import Any

import attrs
from hypothesis import strategies as st

from .._catalog import catalog
from .._classify import classify
from .._failure import Failure
from .._read.decoding import RowDecoder
from .._read.launchers import sign_in
from .._read.line_syntax import syntax_of
from .._values import Role
from ._samples import examples, shipped

_TIME_PREFIXES = (
    "2026-01-02 03:04:05 ",
    "2026-01-02T03:04:05.678901234Z stderr F ",
    "[2026-01-02 03:04:05,678] ",
)
_COLLECTOR_PREFIXES = (*_TIME_PREFIXES, "[pod/train-0/main] ", "gpu-07: ", "trainer-1  | ")
_CLOCK = re.compile(r"\d\d:\d\d:\d\d")
_RANK_PREFIXES = (
    "[rank{}]: ",
    "{}: ",
    "[default{}]:",
    "[1,{}]<stderr>:",
    "(RayTrainWorker pid=40{}) ",
)
_COLOURS = ("\x1b[31m", "\x1b[1;38;5;208m")
_PROGRESS = (
    "step {0} loss 0.{0}",
    "INFO epoch 1, iteration {0}/900, lr 3e-4",
    " 12%|\u2588\u258f        | {0}/900 [00:12<01:31, 8.70it/s]",
)
_PACKED = (b"\x1f\x8b\x08", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_PEER_RANKS = 1000  # Peers are numbered from here, clear of the failure's own rank.


@attrs.frozen(kw_only=True)
class Noise:
    """`merged` puts the peers' logs, and one more rank's progress, into the failure's own log."""

    collector_prefix: str = ""
    rank_prefix: str = ""
    colour: str = ""
    line_end: str = "\n"
    encoded: bool = False
    progress: str = _PROGRESS[0]
    steps: int = 0
    rank: int | None = None
    host: str | None = None
    peers: tuple[Failure, ...] = ()
    peers_first: bool = False
    merged: bool = False
    killed_peer: bool = False


def lines_of(log: str | bytes | None) -> list[str]:
    if isinstance(log, bytes) and log.startswith(_PACKED):
        log = _unpacked(log)
    text = log.decode(errors="replace") if isinstance(log, bytes) else log
    return text.removeprefix("\ufeff").removesuffix("\n").split("\n") if text else []


def _unpacked(log: bytes) -> bytes:
    reader = RowDecoder()
    lines: dict[int, list[bytes]] = {}
    for rows, numbers in (*reader.feed(log), *reader.close()):
        for row, number in zip(rows, numbers, strict=True):
            lines.setdefault(number, []).append(row)
    return b"\n".join(map(b"\r".join, lines.values()))


def noisy(failure: Failure, noise: Noise) -> list[Failure]:
    """Give the attempt in which `failure` happened amid `noise`."""
    own = lines_of(failure.log)
    # No launcher puts one rank's prefix on a log that already holds several processes.
    tagged = any(syntax_of(line.encode(errors="replace")).tags for line in own)
    prefix = "" if tagged else noise.rank_prefix
    rank = noise.rank if failure.rank is None and not tagged else failure.rank
    # A made-up time would contradict the log's own, whose order tells one attempt from the next.
    timed = len({time for line in own for time in _CLOCK.findall(line)}) > 1
    outer = "" if timed and noise.collector_prefix in _TIME_PREFIXES else noise.collector_prefix
    progress = [noise.progress.format(step) for step in range(1, noise.steps + 1)]
    lines = [prefix.format(rank or 0) + line for line in progress + own]
    peers = [attrs.evolve(peer, rank=_PEER_RANKS + n) for n, peer in enumerate(noise.peers, 2)]
    if noise.merged and prefix and failure.rank is None:
        joining = [peer for peer in peers if peer.log and not _sets_the_scene(peer.log)]
        others = [prefix.format(p.rank) + line for p in joining for line in lines_of(p.log)]
        lines = others + lines if noise.peers_first else lines + others
        # Once a launcher has reported the job's end, more progress is a restart and not noise.
        if not any(map(sign_in, own + others)):
            lines += [prefix.format(_PEER_RANKS) + line for line in progress]
        rank, peers = None, [peer for peer in peers if peer not in joining]
    if noise.killed_peer:
        peers.append(Failure(exit_code=-9, rank=_PEER_RANKS + 1))
    reset = "\x1b[0m" if noise.colour else ""
    text = "".join(outer + noise.colour + line + reset + noise.line_end for line in lines)
    log = text.encode(errors="replace") if noise.encoded else text
    loud = attrs.evolve(failure, log=log or None, rank=rank, host=failure.host or noise.host)
    return [*peers, loud] if noise.peers_first else [loud, *peers]


@functools.cache
def _sets_the_scene(log: str | bytes) -> bool:
    """A line such as a stop signal explains the errors after it, so in one log it is no noise."""
    patterns = [pattern for rule in catalog().rules for pattern in rule.after]
    return any(re.search(pattern, line) for pattern in patterns for line in lines_of(log))


@functools.cache
def symptoms() -> list[Failure]:
    """Give two examples of each rule for what a peer prints."""
    rules = shipped(Role.SYMPTOM, Role.WRAPPER)
    own = [[f for f in examples([rule]) if classify(f).rule == rule.id][:2] for rule in rules]
    return [f for failures in own for f in failures if f.phase == "run" and not f.stopped_for]


def each_noise() -> Iterator[Noise]:
    """Give each kind of noise by itself."""
    yield from (Noise(collector_prefix=prefix) for prefix in _COLLECTOR_PREFIXES)
    yield from (Noise(rank_prefix=prefix) for prefix in _RANK_PREFIXES)
    yield from (Noise(colour=colour) for colour in _COLOURS)
    yield from (Noise(progress=progress, steps=3) for progress in _PROGRESS)
    yield from (Noise(line_end="\r\n"), Noise(encoded=True), Noise(rank=3, host="gpu-07"))
    yield from (Noise(peers=(peer,)) for peer in symptoms())
    yield Noise(killed_peer=True)
    yield Noise(rank_prefix=_RANK_PREFIXES[0], merged=True, steps=3)


@functools.cache
def noises() -> st.SearchStrategy[Noise]:
    def rarely(*values: Any) -> st.SearchStrategy[Any]:
        return st.sampled_from([""] * len(values) + list(values))

    return st.builds(
        Noise,
        collector_prefix=rarely(*_COLLECTOR_PREFIXES),
        rank_prefix=st.sampled_from(["", *_RANK_PREFIXES]),
        colour=rarely(*_COLOURS),
        line_end=st.sampled_from(["\n", "\r\n"]),
        encoded=st.booleans(),
        progress=st.sampled_from(_PROGRESS),
        steps=st.integers(0, 8),
        rank=st.none() | st.integers(0, _PEER_RANKS - 1),
        host=st.sampled_from([None, "gpu-07"]),
        peers=st.lists(st.sampled_from(symptoms()), max_size=4).map(tuple),
        peers_first=st.booleans(),
        merged=st.booleans(),
        killed_peer=st.booleans(),
    )
