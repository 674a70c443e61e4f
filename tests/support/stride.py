"""How many of the possible faults are tried. `make faults` tries each, and pytest by itself one in 37."""

import os

STRIDE = int(os.environ.get("FAULT_STRIDE", "37"))
