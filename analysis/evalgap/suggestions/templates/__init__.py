"""Templates of evals that depend on a model's choice, so that the user has to complete them."""
