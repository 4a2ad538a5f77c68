"""From matches to one root cause.

While a process's log is read:

    chains    Match -> Hit       which of the rules that met one line or chain speak for it
    proofs    marks each Hit     was it fatal?

Then, from the `Findings` of the whole attempt:

    blame     Finding -> Suspect -> Blame     by way of `standing`, `ranking` and `effects`

An `Entry` is a rule made ready to run, and a `Match` is one that met a line. A `Hit` is a match and
its place in the log; a `Finding` is its stored form; a `Suspect` is that as a policy sees it.
"""
