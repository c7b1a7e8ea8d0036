PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
export DVC_NO_ANALYTICS := 1
PYTEST := $(BIN)/pytest -n 2 --dist loadscope
# The tests of what gymnasium and stable-baselines3 touch, and with the manual's those of the main job.
COMPATIBILITY := envs evaluation/test_record.py exports formats importers/test_minari.py offline/test_train_bc.py \
	online/test_expert.py online/test_sqil.py policies project/test_docs.py rewards/test_wrappers.py \
	project/test_guides.py::test_a_log_with_a_simulator_and_the_readme

.PHONY: demo test test-current lint bench docs tables setup

demo: setup
	$(BIN)/dvc repro
	@echo
	@cli/report
	@echo "Plots are in data/report/report.html"

test: setup
	$(PYTEST)

test-current: .venv/current/.installed
	PYTHONPATH="$(CURDIR)/.venv/current" $(PYTEST) $(addprefix tests/,$(COMPATIBILITY))

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: setup
	$(BIN)/python benchmarks/run.py --out benchmarks/run.json
	$(BIN)/python benchmarks/workers.py --out benchmarks/workers.json
	$(BIN)/python benchmarks/release.py
	$(BIN)/python benchmarks/importing.py --out benchmarks/importing.json
	$(BIN)/python benchmarks/serving.py --out benchmarks/serving.json

docs: setup
	$(BIN)/python docs/make_reference.py

tables:
	$(PYTHON) docs/make_tables.py

setup: .venv/.installed

# torch goes first: asked for by another package, it would come as the newest CUDA build.
.venv/.installed: pyproject.toml requirements/pinned.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install torch==2.13.0 $(if $(TORCH_INDEX),--index-url "$(TORCH_INDEX)")
	$(BIN)/python -m pip install --constraint requirements/pinned.txt --editable ".[dev]"
	touch $@

# Two packages laid over the same environment, which spares a second copy of torch.
.venv/current/.installed: requirements/current.txt .venv/.installed
	rm -rf .venv/current
	$(BIN)/python -m pip install --no-deps --target .venv/current --requirement requirements/current.txt
	touch $@
