# The hooks run the locked tool versions through uv, so they agree with .ci/run.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: uv run --locked ruff check --fix --force-exclude
        language: system
        types: [python]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: uv run --locked ruff format --force-exclude
        language: system
        types_or: [python, markdown]
        require_serial: true
      - id: lint-imports
        name: lint-imports
        entry: uv run --locked lint-imports
        language: system
        files: ^(pymc_smoothmix/.*\.py|pyproject\.toml)$
        pass_filenames: false
