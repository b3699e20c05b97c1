# It stores at v1, gains a field, and no longer has the porch lamp.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: lamps.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Lamp, plural: lamps}
  versions:
    - name: v1beta1
      served: true
      storage: false
      schema: &schema
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                watts: {type: integer}
                dimmed: {type: boolean}
    - name: v1
      served: true
      storage: true
      schema: *schema
---
apiVersion: example.com/v1
kind: Lamp
metadata: {name: desk}
spec: {watts: 9, dimmed: true}
