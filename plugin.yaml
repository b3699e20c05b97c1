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
    sha256: 64dba3a87c1a2b09614bc2807b703d9cb1dbdb3382e0f88e664a6c2f1b623d32
    bin: kubectl-applycrd
