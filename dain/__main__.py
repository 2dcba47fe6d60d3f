import sys

from dain.cli import main

if __name__ == "__main__":
    sys.exit(main())
