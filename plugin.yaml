# Written by `cargo xtask package`.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: applycrd
spec:
  version: v0.1.0
  homepage: https://example.com/kubectl-applycrd
  shortDescription: Apply a bundle and its CRDs in one safe step
  description: |
    Installs and upgrades a bundle that brings its own CRDs: in the right order,
    waiting until each kind is served, and refusing to lose stored data. The
    logic runs in a WebAssembly sandbox that never sees a credential.
  caveats: |
    For tab completion, copy kubectl_complete-applycrd to a folder on your PATH.
    It is in krew's store/applycrd/v0.1.0.
  platforms:
  - selector:
      matchLabels:
        os: linux
        arch: amd64
    uri: https://example.com/kubectl-applycrd/releases/download/v0.1.0/kubectl-applycrd-v0.1.0-linux-amd64.tar.gz
    sha256: e862e65dbc71e2b55283a5b66ddcf8c2773e13f9f8d09778128c6fee13687173
    bin: kubectl-applycrd
