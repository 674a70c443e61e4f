"""Parsing every JSON document of a catalogue, as a plain script would. It is here to be timed."""

import json
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    for folder, _, names in os.walk(sys.argv[1]):
        for name in names:
            if name.endswith(".json"):
                json.loads(Path(folder, name).read_bytes())
