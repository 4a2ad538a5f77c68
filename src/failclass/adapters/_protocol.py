"""What an adapter is."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol, TypeVar, runtime_checkable

from .. import Failure, Findings

Left = Failure | Findings | BaseException
_Record = TypeVar("_Record", contravariant=True)


@runtime_checkable
class Adapter(Protocol[_Record]):
    """A callable from a launcher's own record of one attempt to what `classify` takes.

    Any such function is one: there is nothing to inherit or to register. It reports facts, and
    leaves the verdict to the policy. For a record that shows no failure it gives an empty list.
    """

    def __call__(self, record: _Record, /) -> Left | Iterable[Left]: ...
