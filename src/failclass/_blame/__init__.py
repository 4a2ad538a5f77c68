"""From the findings of a whole attempt to one cause.

suspects      each finding as the policy and the other sources see it, in order
effects       which of the best ones another explains
blame         the root cause, and any doubt about it
fingerprint   its name, by which it is known when it comes back
explanation   what to do, and why the others lost
"""
