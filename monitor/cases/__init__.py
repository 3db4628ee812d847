"""From an alert to a recorded decision.

`filing` gathers alerts into cases in a `store`, `actions` is what people do to them, and `reading` and `decisions`
look them up. All of it goes into one log, which `notify` follows.
"""
