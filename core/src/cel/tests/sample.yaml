# The `spec` that the rules in holds.cel and those of the fuzzer run on.
schema:
  type: object
  properties:
    count: {type: integer}
    ratio: {type: number}
    name: {type: string, maxLength: 20}
    absent: {type: string, maxLength: 20}
    nothing: {type: string, maxLength: 20, nullable: true}
    port: {x-kubernetes-int-or-string: true, maxLength: 20}
    namespace: {type: integer}
    a-b.c/d__e: {type: integer}
    at: {type: string, format: date-time}
    day: {type: string, format: date}
    wait: {type: string, format: duration}
    data: {type: string, format: byte, maxLength: 20}
    numbers: {type: array, maxItems: 9, items: {type: integer}}
    tags: {type: array, maxItems: 9, x-kubernetes-list-type: set, items: {type: string, maxLength: 9}}
    labels: {type: object, maxProperties: 9, additionalProperties: {type: string, maxLength: 9}}
    refs:
      type: array
      maxItems: 9
      x-kubernetes-list-type: map
      x-kubernetes-list-map-keys: [name]
      items: {type: object, required: [name], properties: {name: {type: string, maxLength: 9}, weight: {type: number}}}
    template: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
spec:
  count: 3
  ratio: 2
  name: héllo
  nothing: null
  port: 50%
  namespace: 1
  a-b.c/d__e: 2
  at: "2024-02-29T23:30:00+02:00"
  day: "2024-03-01"
  wait: 1h30m
  data: aGk=
  numbers: [3, 1, 2]
  tags: [a, b]
  labels: {a__dash__b: x, app: web}
  refs: [{name: a, weight: 1}, {name: b}]
  template: {apiVersion: v1, kind: Pod, metadata: {name: p}}
