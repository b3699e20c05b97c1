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
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                watts: {type: integer}
---
apiVersion: example.com/v1beta1
kind: Lamp
metadata: {name: desk}
spec: {watts: 9}
---
apiVersion: example.com/v1beta1
kind: Lamp
metadata: {name: porch}
spec: {watts: 4}
