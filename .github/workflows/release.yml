name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  archive:
    strategy:
      matrix:
        # One for each platform in .krew.yaml. Each builds for itself.
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install 1.95.0 --profile minimal --target wasm32-wasip2 && rustup default 1.95.0
      - run: cargo xtask package
      - name: Check that it runs, and that the tag is its version
        run: target/release/kubectl-applycrd version | grep --line-regexp --fixed-strings "kubectl-applycrd $GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/*.tar.gz
          if-no-files-found: error

  publish:
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Publish the archives and their sums
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- *.tar.gz > checksums.txt
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *
      # The bot can only update a plugin that the index already has. Set this variable once it does.
      - if: vars.IN_KREW_INDEX == 'true'
        uses: rajatjindal/krew-release-bot@v0.0.47
