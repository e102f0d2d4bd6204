"""`caretrail predict` for spark-submit. It takes the same options."""

import sys

from caretrail.cli import main

if __name__ == "__main__":
    main(["predict", *sys.argv[1:]])
