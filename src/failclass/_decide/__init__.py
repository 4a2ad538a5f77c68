"""From the root cause and the history to a decision.

state      what the steps read, and the frozen value that they hand on
terms      how often, and for how long, each kind of failure may come back
credit     what an attempt earned: a full budget, or full patience
hosts      which hosts to leave
delays     how long to wait
steps      the limits, in their order
"""
