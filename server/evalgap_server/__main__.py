"""`python -m evalgap_server`, for editors that know an interpreter but not its scripts."""

import sys

if __name__ == "__main__":
    # `-m` puts the current folder first on the path, where scanned code could shadow our imports.
    if not sys.flags.safe_path:
        del sys.path[0]

    from evalgap_server.cli import main

    sys.exit(main())
