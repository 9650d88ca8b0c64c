name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make lint

  test:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        include:
          - { engine: elasticsearch, major: 8 }
          - { engine: elasticsearch, major: 9 }
          - { engine: opensearch, major: 2 }
          - { engine: opensearch, major: 3 }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: docker compose up --wait ${{ matrix.engine }}-${{ matrix.major }}
      - run: make test
        env:
          QIDF_TEST_URL: http://127.0.0.1:920${{ matrix.major }}
          QIDF_TEST_ENGINE: ${{ matrix.engine }}
