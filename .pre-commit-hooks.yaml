- id: evalgap
  name: evalgap
  description: Fails if a commit adds agent behaviour that no eval verifies, or weakens an eval.
  entry: evalgap scan --no-save --no-progress
  args: [--baseline, HEAD, --fail-on, medium]
  language: python
  # A deleted test is a regression too, and pre-commit passes no deleted file.
  always_run: true
  pass_filenames: false
