"""Labels outcomes by running and mutating a test suite. It shares no code with the engine that it judges."""
