"""A fleet's folder, and `failclass fleet`."""

import errno
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from failclass._cli import fleet_folder, main
from failclass._cli.fleet_folder import View, history_path
from failclass._fleet.events import Failed, Succeeded
from failclass._fleet.memory import Memory

pytestmark = pytest.mark.skipif(os.name != "posix", reason="`failclass run` needs POSIX")
NOTHING = "no held group, no bad host and no outage\n"


@pytest.fixture(autouse=True)
def small_and_quick(monkeypatch):
    monkeypatch.setattr(fleet_folder, "_SNAPSHOT_EVERY", 4)
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.fixture
def tell(tmp_path):
    def tell(*events):
        for event in events:
            View(tmp_path, time.time()).publish(event)

    return tell


@pytest.fixture
def fleet(tmp_path, capsys):
    return lambda *options: (main(["fleet", str(tmp_path), *options]), *capsys.readouterr())


def failed(job, category, ago=0, **facts):
    return Failed(job=job, at=time.time() - ago, category=category, **facts)


def bad_gpu(host="gpu-1", ago=0):
    return failed("j", "hardware", ago, host=host, blamed=(host,))


def hold(ago=0, group="sweep"):
    return [failed(job, "code", ago, group=group, fingerprint="f", confirmed=True) for job in "abc"]


def outage():
    return [failed(job, "storage", rule="storage.stale", host=job) for job in "xyz"]


def successes(count):
    return [Succeeded(job=str(n), at=n, group=f"g{n}", hosts=(f"h{n}",)) for n in range(count)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.iterdir()}


def test_it_shows_each_conclusion_and_changes_nothing(tell, fleet, tmp_path):
    assert fleet() == (0, NOTHING, "")
    tell(*hold(ago=900), bad_gpu(), *outage())
    before = contents(tmp_path)
    group, host, rule = fleet()[1].splitlines()
    assert group.startswith("held group sweep: 3 sibling jobs")
    assert host.startswith("bad host gpu-1, until 2")
    assert rule.startswith("outage storage.stale, since 2")
    shown = {
        key: [e["name"] for e in found] for key, found in json.loads(fleet("--json")[1]).items()
    }
    assert shown == {
        "held_groups": ["sweep"],
        "bad_hosts": ["gpu-1"],
        "outages": ["storage.stale"],
        "warnings": [],
    }
    assert fleet("--bad-hosts") == (0, "gpu-1\n", "")
    assert contents(tmp_path) == before


def test_a_person_lifts_each_though_the_jobs_clocks_are_ahead(tell, fleet):
    tell(*hold(ago=-30), bad_gpu(ago=-30), *outage())
    for name in ("sweep", "gpu-1", "storage.stale"):
        assert fleet("--lift", name)[0] == 0
        assert name not in fleet()[1]
    assert fleet("--lift", "sweep")[0] == 2


def test_a_masked_name_can_be_lifted_as_it_is_shown(tell, fleet):
    tell(*hold(group="token=hunter2hunter2"))
    (shown,) = json.loads(fleet("--json")[1])["held_groups"]
    assert "hunter2" not in shown["name"]
    assert (fleet("--lift", shown["name"])[0], fleet()[1]) == (0, NOTHING)


def test_a_hold_lets_one_job_through_now_and_then(tell, fleet):
    tell(*hold(ago=900))
    assert [fleet("--may-start", "sweep")[0] for _ in range(3)] == [0, 1, 1]
    assert fleet("--may-start", "sweep", "--setup", "fixed")[0] == 0
    assert fleet("--may-start", "another")[0] == 0


def test_a_missing_folder_is_an_error_to_a_person_but_stops_no_script(fleet, tmp_path):
    tmp_path.rmdir()
    assert fleet()[0] == 2
    assert fleet("--bad-hosts")[:2] == fleet("--may-start", "sweep")[:2] == (0, "")
    assert not tmp_path.exists()


def test_an_event_that_comes_twice_changes_nothing(tell, fleet, tmp_path):
    tell(event := bad_gpu())
    (first,) = tmp_path.iterdir()
    fleet("--lift", "gpu-1")
    tell(event)
    first.with_name(first.name.replace("01-", "09-")).write_bytes(first.read_bytes())
    assert fleet() == (0, NOTHING, "")


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:30],
        lambda _: "[" * 100_000,
        lambda _: "[]",
        lambda text: text.replace("Failed", "Later"),
        lambda text: text.replace("gpu-2", "gpu-2;reboot"),
        lambda text: text.replace('"j"', r'"\u001b[2J"'),
        lambda text: json.dumps({**json.loads(text), "at": 1e14}),
    ],
)
def test_a_damaged_event_is_a_warning_until_it_is_tidied_away(tell, fleet, tmp_path, damage):
    tell(bad_gpu("gpu-2"))
    (path,) = tmp_path.iterdir()
    path.write_text(damage(path.read_text()))
    tell(bad_gpu())
    status, out, err = fleet("--bad-hosts")
    assert (status, out) == (0, "gpu-1\n") and path.name in err
    tell(*successes(8))
    assert fleet("--bad-hosts") == (0, "gpu-1\n", "") and not path.exists()


def test_foreign_files_are_warnings_and_stay(tell, fleet, tmp_path):
    names = [f"notes-{number}\x1b[2J" for number in range(9)]
    for name in names:
        (tmp_path / name).touch()
    os.mkfifo(tmp_path / f"event-{1:012}-{0:016}.json")
    tell(*successes(12))
    status, _, err = fleet()
    assert (status, err.count("\n")) == (0, 6) and "\x1b" not in err
    assert all((tmp_path / name).exists() for name in names)


@pytest.mark.parametrize("damage", [lambda t: t[:99], lambda t: t.replace("gpu-1", "-x")])
def test_the_older_snapshot_stands_in_for_a_damaged_one(tell, tmp_path, damage):
    tell(bad_gpu(), *successes(13))
    whole, newest = View(tmp_path, time.time()).memory, max(tmp_path.glob("snapshot-*"))
    newest.write_text(damage(newest.read_text()))
    view = View(tmp_path, time.time())
    assert view.memory == whole and newest.name in view.warnings[0]


@pytest.mark.parametrize("has_links", [True, False])
def test_the_folder_stays_small_and_forgets_nothing(tell, tmp_path, monkeypatch, has_links):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links")

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    memory = Memory()
    for event in (*hold(), *successes(30), bad_gpu(), *outage(), *successes(40)[30:]):
        tell(event)
        memory.note(event)
        assert len(os.listdir(tmp_path)) <= 10
    assert View(tmp_path, time.time()).memory == memory


def test_writers_that_race_lose_nothing(tell, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(tell, successes(120)))
    assert len(View(tmp_path, time.time()).memory.groups) == 120


def test_a_writer_that_stalled_for_many_snapshots_loses_nothing(tell, tmp_path):
    *others, late = successes(30)
    tell(*others[:7])
    stalled = View(tmp_path, time.time())
    tell(*others[7:])
    stalled.publish(late)
    assert len(View(tmp_path, time.time()).memory.groups) == 30


def test_what_killed_and_abandoned_jobs_left_is_swept(tell, tmp_path):
    old, live = (Path(history_path(tmp_path, job)) for job in ("old", "live"))
    draft = tmp_path / f".event.{0:012}.tmp"
    for path in (old, live, draft):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    for path in (old, draft):
        os.utime(path, (0, 0))
    tell(*successes(64))
    assert [path.exists() for path in (old, live, draft)] == [False, True, False]
