PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
AZURITE := .tools/node_modules/.bin/azurite-blob

.PHONY: setup demo test test-production lint format lock

setup: $(READY) ## Make .venv with the locked dependencies

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

$(READY): $(BIN)/uv requirements.lock pyproject.toml
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint requirements.lock \
		--editable ".[azure,postgresql]" --group dev
	touch $@

demo: $(READY) ## Publish a generated clip, then watch a failing order roll back
	$(BIN)/wholecut demo

test: $(READY) ## Run the tests on the embedded parts
	$(BIN)/pytest -n 2 $(ARGS)

test-production: $(READY) $(AZURITE) ## Run them on PostgreSQL, Redis, Azurite and an AMQP broker
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint requirements.lock --group broker
	$(BIN)/pytest -n 2 --production $(ARGS)

$(AZURITE):
	npm install --silent --no-audit --no-fund --prefix .tools azurite@3.35.0

lint: $(READY) ## Check style, types and the import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

lock: $(BIN)/uv ## Rewrite requirements.lock after a change to the dependencies
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command "make lock" \
		--all-extras --group dev --group broker --group bench pyproject.toml -o requirements.lock
