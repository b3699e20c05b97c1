name: checks

on:
  push:
    branches: [main]
  pull_request:
  # A new advisory or a new Kubernetes can fail a commit that has passed.
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  checks:
    strategy:
      fail-fast: false
      matrix:
        kubernetes: [pinned, newest]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
      - name: Install micromamba
        run: |
          "$CONDA/bin/conda" create --quiet --yes --override-channels --channel conda-forge --prefix "$RUNNER_TEMP/mamba" micromamba
          echo "$RUNNER_TEMP/mamba/bin" >>"$GITHUB_PATH"
      - name: Allow the private mounts that two tests use
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - if: matrix.kubernetes == 'pinned'
        run: KUBEBUILDER_ASSETS='' .ci/run
      - if: matrix.kubernetes == 'pinned'
        run: target/programs/linters/bin/cargo-deny --locked check advisories
      - if: matrix.kubernetes == 'newest'
        run: cargo xtask test

  smoke:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
      - run: cargo clippy --locked --package kubectl-applycrd --package xtask -- -D warnings
      - run: cargo xtask smoke
