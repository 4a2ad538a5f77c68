"""Learn across jobs. One job's history can't tell a bad job from a bad host, or a bad hour.

events     what one attempt's end tells the others
groups     siblings that fail alike, or have succeeded
outages    many groups that fail from one outside cause
hosts      hosts on which jobs fail, though they run elsewhere
memory     those three together
advice     what they conclude, as further steps among the limits
fleet      the public object, which also keeps each job's history
"""
