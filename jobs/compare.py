"""`caretrail compare` for spark-submit. It takes the same options."""

import sys

from caretrail.cli import main

if __name__ == "__main__":
    main(["compare", *sys.argv[1:]])
