"""From what the evals did to a verdict on each behaviour, and from verdicts to ranked findings."""
