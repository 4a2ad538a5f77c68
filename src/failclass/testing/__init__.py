"""Property-based tests for policies, and Hypothesis strategies for tests of your own."""

try:
    import hypothesis  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"{__name__} needs Hypothesis; install failclass with its [testing] extra",
        name="hypothesis",
    ) from error

from ._assertions import assert_verdict, check_fleet, check_policy
from ._strategies import attempts, failures, lives, policies

__all__ = [
    "assert_verdict",
    "attempts",
    "check_fleet",
    "check_policy",
    "failures",
    "lives",
    "policies",
]
