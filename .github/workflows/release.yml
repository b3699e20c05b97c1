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
        # One for each platform in plugin.yaml. Each builds for itself.
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
      - run: cargo xtask package
      - name: Check that the tag is the archive's version, and that its binary works
        run: |
          mkdir unpacked && tar -xzf dist/*.tar.gz -C unpacked
          binaries=("$PWD"/unpacked/kubectl-applycrd*)
          "${binaries[0]}" version | grep --line-regexp --fixed-strings "kubectl-applycrd $GITHUB_REF_NAME"
          cargo xtask smoke -- "${binaries[0]}"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.runner }}
          path: dist/*.tar.gz
          if-no-files-found: error

  publish:
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      attestations: write
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - name: Write the krew manifests
        run: rustup toolchain install 1.95.0 --profile minimal && cargo +1.95.0 xtask manifests
      - uses: actions/attest-build-provenance@v3
        with:
          subject-path: dist/*.tar.gz
      - name: Publish the archives, their sums and the manifest
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
          IS_PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: |
          sha256sum -- *.tar.gz > checksums.txt
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$IS_PRERELEASE" \
            -- *.tar.gz checksums.txt applycrd.yaml
      # The bot can only update a plugin that the index already has. Set this variable once it does.
      - if: vars.IN_KREW_INDEX == 'true' && !contains(github.ref_name, '-')
        uses: rajatjindal/krew-release-bot@v0.0.47
        with:
          krew_template_file: dist/template.yaml
