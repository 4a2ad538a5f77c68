"""A job died: retry, count and retry, or abort?"""

from ._classify import classify
from ._decision import Alternative, Decision
from ._failure import Failure
from ._fleet.fleet import Fleet
from ._history import History
from ._loading import load_patterns, load_policy
from ._policy import Policy
from ._rule import Rule
from ._scanner import Scanner
from ._schema import PolicyError
from ._stopped_peers import mark_stopped_peers
from ._values import Basis, Category, Evidence, Findings, Role, Verdict

__version__ = "0.1.0"

__all__ = [
    "Alternative",
    "Basis",
    "Category",
    "Decision",
    "Evidence",
    "Failure",
    "Findings",
    "Fleet",
    "History",
    "Policy",
    "PolicyError",
    "Role",
    "Rule",
    "Scanner",
    "Verdict",
    "classify",
    "load_patterns",
    "load_policy",
    "mark_stopped_peers",
]
