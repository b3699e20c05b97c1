apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [color]
              properties:
                color: {type: string, enum: [blue, green, red]}
                size: {type: integer, minimum: 1, maximum: 100, default: 1}
                code: {type: string, pattern: '^[A-Z]{2}-\d+$', maxLength: 10}
                share: {x-kubernetes-int-or-string: true}
                launch: {type: string, format: date-time, nullable: true}
                tags:
                  type: array
                  maxItems: 3
                  x-kubernetes-list-type: set
                  items: {type: string, minLength: 1}
                ports:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, port]
                    properties:
                      name: {type: string}
                      port: {type: integer}
                      protocol: {type: string, default: TCP}
                range:
                  type: object
                  required: [min, max]
                  properties:
                    min: {type: integer}
                    max: {type: integer}
                  x-kubernetes-validations:
                    - {rule: self.min <= self.max, message: min must not be above max}
                notes:
                  type: object
                  additionalProperties: {type: string}
                template:
                  type: object
                  x-kubernetes-embedded-resource: true
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                ready: {type: boolean}
