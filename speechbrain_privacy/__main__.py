"""Run the command as ``python -m speechbrain_privacy``."""

import sys

from speechbrain_privacy.cli.main import main

sys.exit(main())
