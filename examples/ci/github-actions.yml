# For .github/workflows/, in a project that keeps compare-commits.sh in ci/ and has sonde on its runner.
name: benchmark
on: pull_request
jobs:
  compare:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: ci/compare-commits.sh "origin/$GITHUB_BASE_REF" HEAD 'make bench' ./bench
      - if: always()
        run: cat sonde-diff.md >>"$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: flame-graph
          path: sonde-diff.svg
