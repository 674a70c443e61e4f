"""The commands for one package: `check`, `cat`, `diff` and `inspect`. None of them writes anything."""
