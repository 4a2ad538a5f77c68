"""Turn lines into events: untangle the ranks, rebuild tracebacks, tell fatal from survived."""

from __future__ import annotations

import re
from collections.abc import Callable

from .._snapshot import MAX_FRAMES
from .events import Chain, Fate, Line, Raised, Stream
from .line_syntax import Kind, frame_of, header_after_frames, plain_frame
from .timeline import Timeline

_MAX_OPEN = 2048
_MAX_IDLE = 200
_ATTENTION = 8
_MAX_LINKS = 16
_MAX_RUN = 200
_MAX_MESSAGE = 12
_ENTRY_POINTS = (":<module>", ":_run_module_as_main", ":_bootstrap", ":spawn_main", ":<cell")
_ANNOUNCED = {
    Kind.IGNORED: Fate.SURVIVED,
    Kind.THREAD: Fate.THREAD,
    Kind.UNCAUGHT: Fate.FATAL,
    Kind.TERMINATE: Fate.FATAL,
    Kind.REPORT: Fate.CAUGHT,
}
_TELLING_SOURCE = re.compile(rb' *(?:assert |File "|[\w.]+: |Traceback|[|+] )')
_RECOVERED = {Fate.CAUGHT: Fate.SURVIVED, Fate.FATAL: Fate.CAUGHT}
_PLAIN = (Kind.TEXT, Kind.BLANK, Kind.SOURCE)


class _Draft:
    """A chain that one process is still printing."""

    __slots__ = (
        "after_frame",
        "assertion",
        "chain",
        "frames",
        "in_stack",
        "lead",
        "seen",
        "settled",
        "strays",
    )

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.frames: list[str] = []
        self.in_stack = True  # Frames are coming, and their exception is not yet named.
        self.settled = chain.fate is not Fate.OPEN
        self.after_frame: Line | None = None
        self.assertion: Line | None = None  # The last frame's source, if it is an `assert`.
        self.lead = 0  # The width of a prefix that we don't know, learnt from the frames.
        self.strays = 0
        self.seen = chain.start

    def add_frame(self, frame: str) -> None:
        if len(self.frames) >= MAX_FRAMES:
            del self.frames[MAX_FRAMES // 4]
        self.frames.append(frame)
        self.assertion = None

    def quote(self, line: Line) -> bool:
        """Go on with the chain if its last exception is a wrapper that quotes the line."""
        if self.in_stack or (wrapper := self.chain.links[-1]).more:
            return False
        text = wrapper.lines[-1].text
        if "Original Traceback" in line.text or "ray::" in text or text.endswith("user code:"):
            wrapper.handled = self.in_stack = self.settled = True
        return self.in_stack


class Reader:
    """Calls `on_line` for text that a rule may match, and `on_chain` for each traceback.

    Up to the row `attentive_until` it needs every line; after that, only those with a cue.
    """

    def __init__(
        self,
        timeline: Timeline,
        on_line: Callable[[Line], None],
        on_chain: Callable[[Chain], None],
    ) -> None:
        self.attentive_until = -1
        self._drafts: dict[Stream, _Draft] = {}
        self._timeline = timeline
        self._on_line = on_line
        self._on_chain = on_chain

    def read(self, line: Line, previous: bytes, step: int, turn: int) -> None:
        """Take one line. `step` and `turn` say that it has a cue of the timeline's."""
        kind, drafts = line.layout.kind, self._drafts
        plain = kind in _PLAIN
        draft = None if plain and line.position > self.attentive_until else drafts.get(line.stream)
        # Ranks take turns, so the more are printing, the further apart one's lines may be.
        if draft and line.position - draft.seen > _MAX_IDLE + 4 * len(drafts):
            self._finish(line.stream)
            draft = None
        if not plain:
            self._structure(line, draft, previous)
            draft = drafts[line.stream]
        elif not self._plain(line, draft, step, turn) or not draft:
            return
        draft.seen = line.position
        if kind is not Kind.BLANK:
            self.attentive_until = line.position + _ATTENTION + 2 * len(drafts)

    def read_stack(self, line: Line, rows: list[bytes], index: int) -> int:
        """Take the rows after the frame at `index` that just go on with its stack. Count them.

        Stacks are most of a failed job's log, and need no parsing once their prefix is known.
        """
        prefix, found, _ = rows[index].partition(b'  File "')
        if not found:
            return 0
        draft, source, width, taken = self._drafts[line.stream], prefix + b"    ", len(prefix), 0
        for row in rows[index + 1 : index + _MAX_RUN]:
            if row.startswith(source):
                if _TELLING_SOURCE.match(row, width):
                    break
            elif row.startswith(prefix) and (frame := plain_frame(row[width:])):
                draft.add_frame(frame)
            else:
                break
            taken += 1
        draft.seen += taken
        self.attentive_until += taken
        return taken

    def _plain(self, line: Line, draft: _Draft | None, step: int, turn: int) -> bool:
        """Take a line that has no structure of its own. Say whether it belongs to the draft."""
        timeline = self._timeline
        foreign = bool(turn) and timeline.turn(line)
        if draft and draft.in_stack and not foreign and self._in_stack(line, draft):
            return True
        if line.layout.kind is Kind.SOURCE:
            return False
        if step and not foreign and timeline.watching:
            foreign = timeline.work(line)
        if draft and not draft.in_stack and self._in_message(line, draft, foreign):
            return True
        if line.probes:
            self._on_line(line)
        return False

    def close(self) -> None:
        for stream in list(self._drafts):
            self._finish(stream)

    def _finish(self, stream: Stream) -> None:
        draft = self._drafts.pop(stream, None)
        if draft and draft.chain.links:
            self._on_chain(draft.chain)

    def _open(self, line: Line, fate: Fate = Fate.OPEN) -> _Draft:
        self._finish(line.stream)
        if len(self._drafts) >= _MAX_OPEN:
            self._finish(next(iter(self._drafts)))
        rank = line.rank
        if rank is None:
            rank = self._timeline.rank_in_summary(line.position)
        if fate is Fate.OPEN and line.layout.warning:
            fate = Fate.SURVIVED
        draft = self._drafts[line.stream] = _Draft(self._timeline.chain(line, fate, rank))
        return draft

    def _structure(self, line: Line, draft: _Draft | None, previous: bytes) -> None:
        kind = line.layout.kind
        if kind is Kind.FRAME:
            self._frame(line, draft)
        elif kind is Kind.HEADER or kind is Kind.TERMINATE or kind is Kind.REPORT:
            self._header(line, draft, line.layout.name or slice(0))
        elif kind is Kind.CAUSE or kind is Kind.CONTEXT:
            draft = draft or self._open(line)
            draft.in_stack, draft.strays = True, 0
            for link in draft.chain.links:
                link.handled |= kind is Kind.CONTEXT
        else:
            if kind is Kind.START:
                self._start(line, draft, previous)
            else:
                self._open(line, _ANNOUNCED[kind])
            if line.probes:
                self._on_line(line)

    def _start(self, line: Line, draft: _Draft | None, previous: bytes) -> None:
        if not draft or not draft.in_stack or draft.strays > 2:
            draft = self._begin_stack(line, draft)
        if not (draft.settled or draft.frames or draft.chain.links):
            before = Line(previous, 0, 0, ())
            layout = before.layout
            warned = layout.recovers or (layout.warning and layout.logged)
            draft.chain.fate = Fate.SURVIVED if warned else Fate.CAUGHT
            # `logging.exception` prints its line first, and may be called at the top level too.
            draft.settled = layout.error and before.stream == line.stream and not line.layout.logged

    def _begin_stack(self, line: Line, outer: _Draft | None) -> _Draft:
        """Open a chain, unless the stack is quoted in the message of the exception just before."""
        return outer if outer and outer.quote(line) else self._open(line)

    def resume(self, chain: Chain, position: int) -> None:
        """Go on as if the chain's last exception had just been printed."""
        draft = self._drafts[()] = _Draft(chain)
        draft.in_stack, draft.seen = False, position

    def _frame(self, line: Line, draft: _Draft | None) -> None:
        if not draft or not draft.in_stack:
            draft = self._begin_stack(line, draft)
        frame = frame_of(line.body)
        if not draft.frames and not draft.settled and frame.endswith(_ENTRY_POINTS):
            draft.chain.fate = Fate.FATAL
        draft.add_frame(frame)
        draft.after_frame, draft.strays = line, 0
        draft.lead = line.text.find('  File "', line.layout.body)

    def _in_stack(self, line: Line, draft: _Draft) -> bool:
        """Take a line between frames. Say whether it belongs to the traceback."""
        layout, text, frame = line.layout, line.text, draft.after_frame
        if layout.kind is not Kind.TEXT:
            if text.startswith("assert ", layout.body):
                draft.assertion = line
            return True
        body, indented = layout.body, layout.indent > 0 or text[layout.body] in "\u2502\u2570"
        if draft.lead > body:
            body, indented = draft.lead, text[draft.lead : draft.lead + 1] in " "
        elif frame and 0 < layout.indent < frame.layout.indent:
            indented = False  # The whole traceback is indented, as in torchrun's summary.
        if draft.frames and (name := header_after_frames(text, body, indented)):
            self._header(line, draft, name)
            return True
        # Some log collectors strip indentation; then only its place marks a source line.
        stripped = frame and not frame.layout.indent and frame.position == line.position - 1
        if draft.frames and (indented or stripped):
            return True
        draft.strays += 1
        return False

    def _header(self, line: Line, draft: _Draft | None, name: slice) -> None:
        kind = line.layout.kind
        native = kind is Kind.TERMINATE
        types = (_undoubled(line.text[name]).replace("::", "."),)
        if draft:
            draft.quote(line)
        if native or not draft or not draft.in_stack or (draft.strays > 2 and not draft.frames):
            twin = draft.chain if draft and draft.chain.links else None
            draft = self._open(line, _ANNOUNCED.get(kind, Fate.OPEN))
            if twin and twin.links[-1].types[:1] == types and not twin.links[-1].more:
                # Processes that share a stream print their stacks first, then their exceptions.
                draft.chain.fate, draft.frames = twin.fate, list(twin.links[-1].frames)
        chain = draft.chain
        if len(chain.links) >= _MAX_LINKS:
            del chain.links[_MAX_LINKS // 2]
        start = line.layout.body if native or kind is Kind.REPORT else name.start
        chain.links.append(Raised(types, line, start, draft.frames))
        if draft.assertion and draft.frames and not line.text[name.stop :].strip():
            # Its source is all that a bare assert has to say.
            chain.links[-1].lines.append(draft.assertion)
        chain.moment = self._timeline.mark(line)
        draft.frames, draft.in_stack, draft.strays = [], False, 0

    def _in_message(self, line: Line, draft: _Draft, foreign: bool) -> bool:
        """Take a line after an exception's first. Say whether it may be part of the message."""
        chain, layout = draft.chain, line.layout
        link = chain.links[-1]
        if layout.kind is Kind.BLANK:
            return not draft.strays
        if layout.recovers and not link.more and not draft.strays:
            chain.fate = _RECOVERED.get(chain.fate, chain.fate)
        head = link.lines[0].layout
        own_prefix = layout.logged and not head.logged
        full = len(link.lines) + len(link.more) >= _MAX_MESSAGE
        if foreign or own_prefix or chain.fate is Fate.SURVIVED or full:
            draft.strays += 1
            return False
        if draft.strays:
            return False
        extend_message(link, line)
        return True


def _undoubled(name: str) -> str:
    """Ranks that fail at the same instant print `KeyErrorKeyError`."""
    return name[: (name + name).index(name, 1)] if name else name


def extend_message(link: Raised, line: Line) -> None:
    """Add a line to an exception: as sure where the message so far is plainly unfinished."""
    unfinished = link.lines[-1].text.rstrip().endswith(":") or line.body.startswith("what():")
    (link.lines if unfinished and not link.more else link.more).append(line)
