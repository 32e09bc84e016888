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
      - run: python -m pip install --upgrade pip
      - run: python -m pip install -e . --group dev -r training/requirements.txt
      - run: ruff check .
      - run: ruff format --check .
      - run: pytest
      # This needs some data in git. Let a small part of yours through in .gitignore.
      - run: python tfsm train --target process --check -- --epochs 1
