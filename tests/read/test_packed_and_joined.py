"""A compressed or joined file is read as its text would be, or a warning says that it was not."""

import bz2
import gzip
import lzma
import random
import subprocess
import sys
import tracemalloc

import pytest
from samples import BUG, OOM, decide, fail_fast, outcome, steps, traceback

from failclass import PolicyError, Scanner, load_patterns, load_policy
from failclass._backtest.folders import log_files
from failclass._read import unpacking
from failclass._read.decoding import RowDecoder

PACK = {
    "gzip": gzip.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE, preset=0),
    "bz2": lambda data: bz2.compress(data, 1),
}
LOG = (steps(3) + traceback(BUG)).encode()
NOISE = "".join(f"{random.Random(n).random()}\n" * 2 for n in range(30_000)).encode()
every_kind = pytest.mark.parametrize("kind", PACK)


@every_kind
@pytest.mark.parametrize("inner", [None, *PACK])
def test_a_packed_log_reads_as_its_text(kind, inner):
    assert decide(PACK[kind](PACK[inner](LOG) if inner else LOG)) == decide(LOG)


@every_kind
def test_appended_streams_and_padding(kind):
    assert decide(PACK[kind](LOG[:99]) + PACK[kind](LOG[99:]) + bytes(8)) == decide(LOG)


@every_kind
def test_a_long_log_packed_twice_and_fed_in_chunks(kind):
    data, scanner = gzip.compress(PACK[kind](NOISE + LOG)), Scanner()
    for start in range(0, len(data), 9999):
        scanner.feed(data[start : start + 9999])
    assert fail_fast(scanner.finish()) == decide(NOISE + LOG)


@every_kind
@pytest.mark.parametrize(("end", "why"), [(b"", "cut short"), (b"\xff" * 999, "damaged")])
def test_damage_is_named_and_what_comes_before_it_is_read(kind, end, why):
    data = PACK[kind](traceback(OOM).encode()) + PACK[kind](NOISE[:9000])[:20] + end
    decision = decide(data)
    assert decision.category == "memory"
    assert f"the {kind} data is {why}" in decision.warnings[0]
    assert decide(PACK[kind](LOG) + b"more text than a header").verdict != "abort"


@every_kind
def test_a_bomb_is_read_in_little_memory_and_up_to_a_bound(kind, monkeypatch):
    monkeypatch.setattr(unpacking, "_MAX_UNPACKED", 24 << 20)
    data, decoder = PACK[kind]((b"x" * 1023 + b"\n") * 1024) * 40, RowDecoder()
    tracemalloc.start()
    rows = sum(len(rows) for blocks in (decoder.feed(data), decoder.close()) for rows, _ in blocks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows // 1024 == 24 and peak < 8 << 20
    assert decoder.warnings == [f"the {kind} data unpacks to over 8 GiB; the rest is unread"]


def test_what_is_packed_too_deep_or_in_an_unknown_way_gets_a_warning():
    deep = gzip.compress(gzip.compress(gzip.compress(gzip.compress(LOG))))
    for data in (deep, gzip.compress(b"(\xb5/\xfd" + LOG)):
        assert "was not read" in decide(data).warnings[0]


def test_a_python_without_lzma_or_bz2_says_what_it_did_not_read():
    code = f"""
import sys
sys.modules["lzma"] = sys.modules["bz2"] = None
from failclass import Failure, classify
print(classify([Failure(log={PACK["xz"](LOG)}), Failure(log={PACK["bz2"](LOG)})]).warnings)
"""
    assert subprocess.check_output([sys.executable, "-c", code]).count(b"was not read") == 2


def test_a_backtest_takes_packed_logs_but_no_archives(tmp_path):
    for name in ("a.xz", "b.bz2", "c.lzma", "d.tar.xz", "e.tar.bz2"):
        (tmp_path / name).touch()
    problems = []
    assert (len(log_files(str(tmp_path), problems)), len(problems)) == (3, 2)


@pytest.mark.parametrize("first", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("second", ["utf-8", "same"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("count", [1, 20_000])
def test_logs_joined_in_any_encodings(first, second, mark, count):
    head, tail = "starting é\n" * count, traceback("KeyError: '训练'")
    joined = f"\ufeff{head}".encode(first) + (mark + tail).encode(second.replace("same", first))
    assert decide(joined) == decide(head + tail)


def test_utf_16_after_utf_8_and_a_short_line_after_utf_16():
    assert outcome(decide(b"starting\n" + LOG.decode().encode("utf-16"))) == "abort code"
    assert decide("ok\n".encode("utf-16") + b"MemoryError\n").category == "memory"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_joined_pattern_files_and_policies(tmp_path, encoding):
    path = tmp_path / "joined"
    path.write_bytes(b"".join(t.encode(encoding) for t in ("a b c\n", "# d\n", "re:e f+ g\n")))
    patterns = load_patterns(path)
    path.write_text("a b c\nre:e f+ g\n")
    assert patterns == load_patterns(path)
    path.write_bytes("max_failures = 7\n".encode(encoding) + "backoff = 3\n".encode(encoding))
    assert (load_policy(path).max_failures, load_policy(path).backoff) == (7, 3)


@pytest.mark.parametrize("load", [load_patterns, load_policy])
@pytest.mark.parametrize(
    ("data", "fault"),
    [
        ("# one\n# two\ufeffbackoff = 3\n".encode(), "line 2: a byte-order mark"),
        ("# one\n".encode("utf-16") + b"backoff = 3\n", "line 2: UTF-8 follows UTF-16"),
        ("# one\n".encode("utf-16") + b"backoff=30", "line 2: UTF-8 follows UTF-16"),
        (b"# one\n" + "backoff = 3\n".encode("utf-16"), "line 2: not UTF-8"),
        ("backoff = 3\n".encode("utf-16-le"), "line 1: a NUL"),
    ],
)
def test_an_unclear_join_is_refused_with_its_cause(tmp_path, load, data, fault):
    (tmp_path / "joined").write_bytes(data)
    with pytest.raises(PolicyError, match=fault):
        load(tmp_path / "joined")
