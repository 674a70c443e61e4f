"""How many of the possible faults are tried. `make faults` tries each, and `make test` every thirteenth."""

import os

STRIDE = int(os.environ.get("FAULT_STRIDE", "13"))
