name: prepare
description: Installs Rust, and the etcd and kube-apiserver of the newest envtest

runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with: {go-version: stable, cache: false}
    - shell: bash
      run: |
        rustup toolchain install 1.95.0 --profile default --target wasm32-wasip2 && rustup default 1.95.0
        assets=$(go run sigs.k8s.io/controller-runtime/tools/setup-envtest@latest use --print path)
        echo "KUBEBUILDER_ASSETS=$assets" >>"$GITHUB_ENV"
