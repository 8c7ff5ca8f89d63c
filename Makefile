# Each target sets up what it needs in .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
# Many tests wait, so one worker more than there are cores keeps them busy.
PYTEST := -m pytest --numprocesses=$(shell echo $$(($$(nproc) + 1))) --dist=worksteal
# Under PYTHONDONTWRITEBYTECODE, each new interpreter that runs hwmon would compile it anew.
PRECOMPILE := -m compileall -q hwmon
# The parsers and the engines, without the tests that only vary the target's compiler, exits or signals.
ON_OTHER_PYTHONS := tests/symbols tests/triggers tests/patching/planning/test_planning.py \
	$(addprefix --ignore=tests/symbols/,test_compilers.py test_folding.py) \
	$(addprefix --ignore=tests/triggers/,test_exits.py test_own_sigtrap.py)
C_FILES := $(wildcard hwmon/triggers/patch/runtime/source/*.[ch] hwmon/commands/self_test/program/*.c \
	hwmon/symbols/scanner/*.c)
# Any compiler will do here. A test builds with clang for both architectures, under more warnings.
C_WARNINGS := -Wall -Wextra -Wshadow -Werror -Wno-unknown-pragmas

.PHONY: demo lint format test test-integration test-stress test-pythons test-vm bench generated pictures

demo: .venv/installed build/matmul
	OMP_NUM_THREADS=4 OMP_WAIT_POLICY=passive $(BIN)/hwmon -f multiply build/matmul 600

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(CC) -fsyntax-only -ffreestanding $(C_WARNINGS) $(filter %.c,$(C_FILES))

format: .venv/installed-dev
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(C_FILES)

test: lint
	$(BIN)/python $(PRECOMPILE)
	$(BIN)/python $(PYTEST) -m 'not (stress or integration)'

test-integration: .venv/installed-dev
	$(BIN)/python $(PRECOMPILE)
	$(BIN)/python $(PYTEST) -m integration

test-stress: .venv/installed-dev
	$(BIN)/python $(PRECOMPILE)
	$(BIN)/python $(PYTEST) -m stress

test-pythons: test-python-3.11.0 test-python-newest

# The Python goes into a temporary directory, from which the tests can also run it as an ordinary user.
test-python-%:
	set -e; home=$$(mktemp -d); trap 'rm -rf "$$home"' EXIT; chmod 755 "$$home"; \
	micromamba create --quiet --yes --prefix "$$home/env" --override-channels --channel conda-forge \
		$(if $(filter newest,$*),python,python==$*) pip; \
	"$$home/env/bin/python" -m pip install --quiet --editable . numpy pytest pytest-timeout pytest-xdist; \
	"$$home/env/bin/python" $(PRECOMPILE); \
	"$$home/env/bin/python" $(PYTEST) -m 'not stress' $(ON_OTHER_PYTHONS)

test-vm: test-vm-6.1 test-vm-5.10

test-vm-%: .venv/installed-dev
	$(BIN)/python -m tests.vm --kernel $*

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks

generated: .venv/installed-dev
	$(BIN)/python tools/generate_ffi.py
	$(BIN)/python tools/generate_machine_code.py
	$(BIN)/python tools/generate_loops.py
	$(BIN)/python tools/generate_reference.py

pictures: .venv/installed-dev build/particles
	$(BIN)/python -m tools.generate_pictures

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml scripts/hwmon | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml scripts/hwmon | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed

build/%: examples/%.c
	mkdir -p build
	$(CC) -O2 -g -fopenmp $< -o $@
