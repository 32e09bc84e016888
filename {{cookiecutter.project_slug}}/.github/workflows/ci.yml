name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # This also fills .venv, with the versions that tfsm/ has locked.
      - run: python tfsm train --target process --check -- --epochs 1
      - run: .venv/bin/python -m pytest
      - run: .venv/bin/python -m pip install --constraint tfsm/project/locks/lint.txt ruff
      - run: .venv/bin/ruff check .
