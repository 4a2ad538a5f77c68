"""From the hits of one process, and what followed each, to findings with one standing each."""
