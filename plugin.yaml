# The source of the krew manifests. `cargo xtask package` writes them to dist/, with the archives' sums and
# with the address of the repository that builds them in place of the homepage below.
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
    waiting until each kind is served, and refusing to lose stored data. It can
    wait until the result works, prune what left the bundle, apply exactly what
    was reviewed, upgrade CRDs before Helm, and say what each CRD needs. The
    logic runs in a WebAssembly sandbox that never sees a credential.
  caveats: |
    For tab completion, copy kubectl_complete-applycrd to a folder on your PATH.
    It is in krew's store/applycrd/v0.1.0.
  platforms:
  - selector:
      matchLabels: {os: linux, arch: amd64}
    uri: https://example.com/kubectl-applycrd/releases/download/v0.1.0/kubectl-applycrd-v0.1.0-linux-amd64.tar.gz
    sha256: "0000000000000000000000000000000000000000000000000000000000000000"
    bin: kubectl-applycrd
  - selector:
      matchLabels: {os: linux, arch: arm64}
    uri: https://example.com/kubectl-applycrd/releases/download/v0.1.0/kubectl-applycrd-v0.1.0-linux-arm64.tar.gz
    sha256: "0000000000000000000000000000000000000000000000000000000000000000"
    bin: kubectl-applycrd
  - selector:
      matchLabels: {os: darwin, arch: amd64}
    uri: https://example.com/kubectl-applycrd/releases/download/v0.1.0/kubectl-applycrd-v0.1.0-darwin-amd64.tar.gz
    sha256: "0000000000000000000000000000000000000000000000000000000000000000"
    bin: kubectl-applycrd
  - selector:
      matchLabels: {os: darwin, arch: arm64}
    uri: https://example.com/kubectl-applycrd/releases/download/v0.1.0/kubectl-applycrd-v0.1.0-darwin-arm64.tar.gz
    sha256: "0000000000000000000000000000000000000000000000000000000000000000"
    bin: kubectl-applycrd
  - selector:
      matchLabels: {os: windows, arch: amd64}
    uri: https://example.com/kubectl-applycrd/releases/download/v0.1.0/kubectl-applycrd-v0.1.0-windows-amd64.tar.gz
    sha256: "0000000000000000000000000000000000000000000000000000000000000000"
    bin: kubectl-applycrd.exe
