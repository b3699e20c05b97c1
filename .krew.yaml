# Written from plugin.yaml by `cargo xtask docs`.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: applycrd
spec:
  version: {{ .TagName }}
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
    It is in krew's store/applycrd/{{ .TagName }}.
  platforms:
  - selector:
      matchLabels: {os: linux, arch: amd64}
    {{addURIAndSha "https://example.com/kubectl-applycrd/releases/download/{{ .TagName }}/kubectl-applycrd-{{ .TagName }}-linux-amd64.tar.gz" .TagName }}
    bin: kubectl-applycrd
  - selector:
      matchLabels: {os: linux, arch: arm64}
    {{addURIAndSha "https://example.com/kubectl-applycrd/releases/download/{{ .TagName }}/kubectl-applycrd-{{ .TagName }}-linux-arm64.tar.gz" .TagName }}
    bin: kubectl-applycrd
  - selector:
      matchLabels: {os: darwin, arch: amd64}
    {{addURIAndSha "https://example.com/kubectl-applycrd/releases/download/{{ .TagName }}/kubectl-applycrd-{{ .TagName }}-darwin-amd64.tar.gz" .TagName }}
    bin: kubectl-applycrd
  - selector:
      matchLabels: {os: darwin, arch: arm64}
    {{addURIAndSha "https://example.com/kubectl-applycrd/releases/download/{{ .TagName }}/kubectl-applycrd-{{ .TagName }}-darwin-arm64.tar.gz" .TagName }}
    bin: kubectl-applycrd
  - selector:
      matchLabels: {os: windows, arch: amd64}
    {{addURIAndSha "https://example.com/kubectl-applycrd/releases/download/{{ .TagName }}/kubectl-applycrd-{{ .TagName }}-windows-amd64.tar.gz" .TagName }}
    bin: kubectl-applycrd.exe
