"""Replay old jobs under a policy: inputs to `Job`s, each to an `Outcome`, all to one report."""
