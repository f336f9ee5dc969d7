"""Reachability: which names and functions may lead to a unit, judged by imports and words alone."""
