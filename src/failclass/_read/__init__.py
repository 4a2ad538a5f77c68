"""Bytes to events: decoding, line syntax, tracebacks, progress, attempts, launchers' markers."""
