"""`Findings` to one root cause. Start at `blame`."""
