"""Events to `Findings`: which rules match what a process left."""
