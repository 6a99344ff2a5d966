PYTHON ?= python3
# csp has no build for Python 3.15, so the benchmarks run it in a subprocess with its own venv.
CSP_PYTHON ?= python3.14

.PHONY: demo test test-bounds lint docs bench

demo: .venv-demo/installed
	.venv-demo/bin/streamts demo

test: .venv/installed
	OPENBLAS_NUM_THREADS=1 .venv/bin/pytest -n 2 --dist loadgroup $(ARGS)

# Compiled code checks no index by default. This runs the engine, the parsers and every operator
# with those checks.
BOUNDS_TESTS = tests/graph tests/files tests/alignment/test_dtw_search.py \
	tests/test_contract.py::test_matches_oracle tests/formats/test_operator_cases.py
test-bounds: .venv/installed
	NUMBA_BOUNDSCHECK=1 $(MAKE) test ARGS="-q $(ARGS) $(BOUNDS_TESTS)"

lint: .venv/installed node_modules/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	node_modules/.bin/biome ci --error-on-warnings
	node_modules/.bin/tsc

docs: .venv/installed
	.venv/bin/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/docs

bench: .venv-bench/installed .venv-csp/installed
	.venv-bench/bin/python -m benchmarks --csp-python .venv-csp/bin/python $(ARGS)

node_modules/installed: package.json
	npm install --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable '.[test,lint,docs]'
	touch $@

# dtaidistance has no wheel for Python 3.15, and the interpreter's default flags may be only -O2.
# aeon's requirements exclude the latest scikit-learn, so it is installed without them.
.venv-bench/installed: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	CFLAGS='-O3 -DNDEBUG' .venv-bench/bin/pip install --quiet --no-cache-dir --no-deps dtaidistance
	.venv-bench/bin/pip install --quiet --editable '.[mqtt,river]' -r benchmarks/requirements.txt
	.venv-bench/bin/pip install --quiet --no-deps aeon
	touch $@

.venv-csp/installed:
	$(CSP_PYTHON) -m venv .venv-csp
	.venv-csp/bin/pip install --quiet csp
	touch $@
