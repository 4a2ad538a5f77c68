"""Bad hosts: a hardware rule names one, or jobs fail on it and run elsewhere."""

from __future__ import annotations

import attrs

from .events import DAY, HOUR, MINUTE, Failed, Succeeded, stamp, trim

# Where these happen says nothing about the host.
_NOT_THE_HOSTS = ("code", "numerics", "time_limit", "preemption", "cancelled")
_VICTIMS = 3
_WINDOW = HOUR
_QUIET = MINUTE  # A restart that is this much overdue for its failure has got past it.
_FIRST_BAN, _GROWTH, _LONGEST_BAN = HOUR, 4, 7 * DAY
_PROBATION = DAY
_MOST_BANNED = 0.15
_SEEN_FOR = 7 * DAY
_MAX_HOSTS, _MAX_BANS, _MAX_DEATHS = 5000, 1000, 256


@attrs.define
class Ban:
    """`job` gave the last evidence. A ban with a `cause` is taken back if that shows elsewhere."""

    until: float
    offences: int
    why: str
    job: str
    cause: str | None


@attrs.define
class Death:
    """A job's last failure. It has `travelled` if the job failed so on another host before."""

    event: Failed
    first: float
    travelled: bool
    recovered_elsewhere: bool = False


def _cause(event: Failed) -> str:
    return event.fingerprint or event.rule or event.category


@attrs.define
class Hosts:
    seen: dict[str, float] = attrs.Factory(dict)
    successes: dict[str, float] = attrs.Factory(dict)  # The latest few hosts to finish a job.
    deaths: dict[str, Death] = attrs.Factory(dict)  # By job.
    bans: dict[str, Ban] = attrs.Factory(dict)

    def bad(self, now: float) -> dict[str, Ban]:
        """If too many are bad, keep out the surest: the fleet must still have room to run."""
        active = [(host, ban) for host, ban in self.bans.items() if now < ban.until]
        if len(active) > 1:
            most = max(
                int(_MOST_BANNED * sum(now - at < _SEEN_FOR for at in self.seen.values())), 1
            )
            active.sort(key=lambda each: (-each[1].offences, each[1].until, each[0]))
            del active[most:]
        return dict(sorted(active))

    def is_bad(self, host: str | None, now: float) -> bool:
        ban = self.bans.get(host or "")
        return ban is not None and now < ban.until and host in self.bad(now)

    def note_success(self, event: Succeeded) -> None:
        for host in event.hosts:
            stamp(self.seen, host, event.at, _MAX_HOSTS)
            stamp(self.successes, host, event.at, _MAX_DEATHS)
        death = self.deaths.get(event.job)
        if death and event.hosts and death.event.host not in event.hosts:
            death.recovered_elsewhere = True
            self._judge(death.event, event.at, still_failing=False)

    def note_failure(self, event: Failed, in_outage: bool) -> None:
        for host in () if event.has_no_spare else event.blamed:
            stamp(self.seen, host, event.at, _MAX_HOSTS)
            self._ban(host, event.at, f"job {event.job} found a hardware fault on it", event.job)
        if not event.host:
            return
        stamp(self.seen, event.host, event.at, _MAX_HOSTS)
        if event.blamed or event.category in _NOT_THE_HOSTS:
            return
        cause, before = _cause(event), self.deaths.get(event.job)
        before = before if before and _cause(before.event) == cause else None
        travelled = before is not None and (before.travelled or before.event.host != event.host)
        self.deaths[event.job] = Death(event, before.first if before else event.at, travelled)
        trim(self.deaths, _MAX_DEATHS, lambda death: death.event.at)
        if in_outage or travelled:
            self.bans = {host: ban for host, ban in self.bans.items() if ban.cause != cause}
        elif not event.has_no_spare:
            self._judge(event, event.at, still_failing=True)

    def victims(self, event: Failed, now: float) -> list[Death]:
        """Give the jobs that failed so on this host, unless the failure is known to travel."""
        alike = [
            death
            for death in self.deaths.values()
            if now - death.event.at < _WINDOW and _cause(death.event) == _cause(event)
        ]
        if any(d.travelled for d in alike) or len({d.event.host for d in alike}) > _VICTIMS:
            return []
        finished = self.successes.get(event.host or "", -1e300)
        return [d for d in alike if d.event.host == event.host and d.event.at >= finished]

    def _judge(self, event: Failed, now: float, still_failing: bool) -> None:
        host, cause, victims = event.host or "", _cause(event), self.victims(event, now)
        earlier = self.bans.get(host)
        on_probation = earlier and earlier.cause == cause and now < earlier.until + _PROBATION
        if victims and on_probation and still_failing:
            why = f"job {event.job} failed on it as others did before it was let back in"
            self._ban(host, now, why, event.job, cause)
        elif len(victims) >= _VICTIMS and (
            any(death.recovered_elsewhere for death in victims)
            or (still_failing and self._others_run_elsewhere(event, victims))
        ):
            why = f"{len(victims)} jobs had a {event.category} fault on it, and not elsewhere"
            self._ban(host, now, why, event.job, cause)

    def _others_run_elsewhere(self, event: Failed, victims: list[Death]) -> bool:
        success = max(
            (at for host, at in self.successes.items() if host != event.host), default=None
        )
        unrelated = len({death.event.program for death in victims}) >= _VICTIMS
        if unrelated and success is not None and success > min(death.first for death in victims):
            return True
        # A job may take days to succeed. But restarts that are not back in time did not run here.
        overdue = [
            d for d in victims if d.event.due is not None and event.at > d.event.due + _QUIET
        ]
        return len(overdue) > 1 and event.host_may_cause

    def _ban(self, host: str, at: float, why: str, job: str, cause: str | None = None) -> None:
        earlier = self.bans.get(host)
        if earlier and at < earlier.until:
            earlier.cause = cause and earlier.cause
            return
        offences = earlier.offences + 1 if earlier and at < earlier.until + _LONGEST_BAN else 1
        until = at + min(_FIRST_BAN * _GROWTH ** min(offences - 1, 8), _LONGEST_BAN)
        self.bans[host] = Ban(until, offences, why, job, cause)
        trim(self.bans, _MAX_BANS, lambda ban: ban.until)

    def lift(self, host: str) -> None:
        self.bans.pop(host, None)
        self.deaths = {job: d for job, d in self.deaths.items() if d.event.host != host}
