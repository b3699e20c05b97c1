# The objects come before what they need, on purpose: their CRD and namespace are in setup.yaml.
apiVersion: example.com/v1
kind: Widget
metadata:
  name: blue
  namespace: shop
  labels: {app: shop}
spec:
  color: blue
  size: 4
  code: WB-100
  share: 25%
  tags: [new, popular]
  launch: "2030-01-02T03:04:05Z"
  ports:
    - {name: http, port: 80}
    - {name: dns, port: 53, protocol: UDP}
  range: {min: 1, max: 5}
  notes: {owner: sales}
  template:
    apiVersion: v1
    kind: ConfigMap
    data: {greeting: hello}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: widget-operator
  namespace: shop
  labels: {app: shop}
spec:
  replicas: 1
  selector:
    matchLabels: {app: widget-operator}
  template:
    metadata:
      labels: {app: widget-operator}
    spec:
      serviceAccountName: widget-operator
      containers:
        - name: operator
          image: example.com/widget-operator:1.0
          args: [--watch]
          ports:
            - {name: metrics, containerPort: 8080}
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: LOG_LEVEL, value: info}
          resources:
            limits: {cpu: 0.5, memory: 1024Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: widget-operator
  namespace: shop
spec:
  selector: {app: widget-operator}
  ports:
    - {name: metrics, port: 8080}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: widget-operator
  namespace: shop
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: widget-operator}
subjects:
  - {kind: ServiceAccount, name: widget-operator, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: widget-operator
  namespace: shop
rules:
  - apiGroups: [example.com]
    resources: [widgets, widgets/status]
    verbs: [get, list, watch, update]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: widget-operator
  namespace: shop
