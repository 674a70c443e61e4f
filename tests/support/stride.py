"""How many of the possible faults are tried. `make faults` tries each, and `make test` every ninth."""

import os

STRIDE = int(os.environ.get("FAULT_STRIDE", "9"))
