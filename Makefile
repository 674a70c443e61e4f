PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test slow lint faults fuzz histories shares bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "levelshift needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

# The sample has packages that need a person, so exit 3 is the right result.
demo: $(INSTALLED)
	rm -rf build/demo
	mkdir -p build/demo
	cp -R sample_data build/demo/catalogue
	$(BIN)/levelshift upgrade build/demo/catalogue --to 1.3.0 --reports build/demo/reports || [ $$? -eq 3 ]

# The tests start hundreds of processes, which must not each compile the source.
test: $(INSTALLED)
	$(BIN)/python -m compileall -q pipeline
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal -m "not slow" --ignore tests/faults

slow: $(INSTALLED)
	$(BIN)/pytest --quiet --numprocesses auto --dist loadfile -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

STRIDE ?= 1
faults: $(INSTALLED)
	FAULT_STRIDE=$(STRIDE) $(BIN)/pytest --quiet --numprocesses auto --dist worksteal -rP --show-capture=stdout tests/faults

ROUNDS ?= 50000
SEED ?= $(shell date +%Y%m%d)
fuzz: $(INSTALLED)
	FUZZ_ROUNDS=$(ROUNDS) FUZZ_SEED=$(SEED) $(BIN)/pytest --quiet --numprocesses auto tests/faults/test_mutations.py

HISTORIES ?= 400
histories: $(INSTALLED)
	HISTORIES=$(HISTORIES) HISTORY_SEED=$(SEED) $(BIN)/pytest --quiet --numprocesses auto -rP --show-capture=stdout tests/destinations/into/test_random_histories.py

# As root. It boots a virtual machine, so it is no part of .ci/run.
shares: $(INSTALLED)
	PYTHON=$(BIN)/python tests/shares/run $(or $(CASES:%=tests/shares/cases/%.sh),tests/shares/cases/*.sh)

bench: $(INSTALLED)
	$(BIN)/python tests/benchmarks/run.py $(CASES)
