import sys

from nearfit.cli import main

sys.exit(main())
