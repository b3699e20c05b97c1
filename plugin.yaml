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
    sha256: a75f8a9d046d44133c827748dc4a8ae4b1ae61d404169ebe876c5537d6f9cb84
    bin: kubectl-applycrd
