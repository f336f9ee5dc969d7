"""From the repository's code to the catalogue of its behaviours."""
