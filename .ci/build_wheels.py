"""Builds the source archive and a wheel for each platform into dist/. It runs on any of them, and publishes nothing."""

import argparse
import os
import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TAGS = list(runpy.run_path(str(ROOT / "dain_ops/runtime/platforms.py"))["WHEEL_PLATFORMS"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TAGS, default=TAGS, metavar="TAG", help=", ".join(TAGS))
    for tag in parser.parse_args().only:
        # `build` makes each wheel from the source archive, so nothing that lies about in the clone gets in.
        subprocess.run([sys.executable, "-m", "build", ROOT], env=os.environ | {"DAIN_WHEEL_PLATFORM": tag}, check=True)


if __name__ == "__main__":
    main()
