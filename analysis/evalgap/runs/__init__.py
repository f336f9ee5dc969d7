"""Evidence from runs of the user's own evals: how `evalgap verify` gets it, and how long it holds."""
