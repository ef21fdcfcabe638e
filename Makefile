PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-clusters lint kafka bench docs lock

run: .venv/installed  ## Learn from the bundled exchange rates, as config.yaml says.
	$(BIN)/online-lr run config.yaml

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal

test-clusters: .venv/installed-dev  ## Three brokers with ACLs, and Kafka 2.7.
	$(BIN)/pytest tests/clusters

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka:  ## A Kafka broker on 127.0.0.1:9092. Needs Java 25 and Maven.
	$(PYTHON) -m tools.broker

bench: .venv/installed-dev  ## make bench ONLY="replay backlog"
	$(BIN)/pip install -q -r benchmarks/requirements.txt
	$(BIN)/python -m benchmarks $(ONLY)

docs: .venv/installed  ## Write docs/options.md from the code.
	$(BIN)/python -m tools.reference

lock:  ## Needs uv.
	uv pip compile -q pyproject.toml --extra dev --universal --upgrade \
		--no-header --no-annotate -o requirements.lock

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c requirements.lock -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q -c requirements.lock -e '.[dev]'
	touch $@
