# yaml-language-server: $schema=../docs/project.schema.json
version: 1
setNamespace: platform
bundles:
  - name: shop
    sources: [shop/]
  - name: lamps
    sources: [lamps/1.0.yaml]
    namespace: lamps
    createNamespace: true
