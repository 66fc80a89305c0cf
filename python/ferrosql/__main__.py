import sys

from ferrosql.cli import main

sys.exit(main())
