# Each target sets up what it needs in .venv, with uv, which is itself installed into .tools.
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: demo test test-long test-oldest lint docs notebooks benchmark benchmark-groups benchmark-families benchmark-shrinkage benchmark-defaults calibration

demo: .venv/has-demo
	$(BIN)/python examples/demo.py

# Each worker starts on its own half, so that what one compiles the other can load.
test: .venv/has-test
	$(BIN)/pytest -n 2 --dist worksteal -q

# The notebooks, and the checks that take a quarter of a minute or more each.
test-long: .venv/has-test
	$(BIN)/pytest -n 2 -q -m long

# The same tests with every direct dependency at its lower bound.
test-oldest: $(UV)
	$(UV) venv --quiet --clear .tools/oldest
	$(UV) pip install --quiet --python .tools/oldest --resolution lowest-direct -e . --group test
	.tools/oldest/bin/pytest -n 2 -q

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: .venv/has-docs
	$(BIN)/zensical build --strict --clean

notebooks: .venv/has-test
	$(BIN)/jupyter execute --inplace examples/*.ipynb

benchmark: .venv/has-test .venv/has-peers
	for part in speed start_up calls levels questions; do $(BIN)/python -m benchmarks.$$part || exit; done

benchmark-groups: .venv/has-test .venv/has-peers
	$(BIN)/python -m benchmarks.multilevel
	for part in scale real_data calibration; do $(BIN)/python -m benchmarks.multilevel.$$part || exit; done

benchmark-families: .venv/has-test .venv/has-peers
	for part in "" .calibration; do $(BIN)/python -m benchmarks.families$$part || exit; done

benchmark-shrinkage: .venv/has-test .venv/has-peers
	for part in "" .accuracy .calibration; do $(BIN)/python -m benchmarks.shrinkage$$part || exit; done

benchmark-defaults: .venv/has-test
	for part in coverage.table ridge real_data; do $(BIN)/python -m benchmarks.$$part || exit; done

calibration: .venv/has-test
	$(BIN)/python -m benchmarks.calibration

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/pyvenv.cfg: | $(UV)
	$(UV) venv --quiet .venv

.venv/has-%: pyproject.toml .venv/pyvenv.cfg | $(UV)
	$(UV) pip install --quiet --compile-bytecode --python .venv -e . --group $*
	touch $@
