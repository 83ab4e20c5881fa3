# The main job on the three real systems, from an install such as a user makes.
name: systems

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  main-job:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, windows-latest, macos-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: ${{ matrix.python }}
      - run: uv run cellcraft warm
      - name: Train, save, reopen, draw and export
        run: uv run --project "${{ github.workspace }}" python "${{ github.workspace }}/tests/platforms/journey.py"
        working-directory: ${{ runner.temp }}
      - run: uv run pytest tests/kernel tests/widgets
