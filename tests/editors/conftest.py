# The real editors are driven by ./run. The sample project's tests are there to be scanned.
collect_ignore = ["project", "libraries", "node_modules"]
