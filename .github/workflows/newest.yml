name: Newest versions

# Users get the locked versions. This finds the next break before the locks are renewed.
on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the upgrade tests start from earlier releases
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: make locks
      - run: git diff
      - run: .ci/run
      - run: make test-all OPTIONS="-m extended"
