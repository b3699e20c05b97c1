# One object of each built-in kind that can be applied, beside those that skipped_writes.rs makes itself.
# $POD is a pod template, and $HOOK a webhook that nothing calls.
v1:
  Endpoints: {subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]}
  Event: {involvedObject: {kind: Pod, name: p, namespace: $NS}, reason: r, count: 0}
  LimitRange: {spec: {limits: [{type: Container, max: {cpu: "64"}, min: {cpu: 1m}}]}}
  Namespace: {metadata: {labels: {a: b}}}
  Node: {spec: {unschedulable: false, taints: [{key: k, effect: NoSchedule}]}}
  PersistentVolume: {spec: {capacity: {storage: 1024Mi}, accessModes: [ReadWriteOnce], hostPath: {path: /v, type: ""}}}
  PersistentVolumeClaim: {spec: {storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  Pod: {spec: {containers: [{name: c, image: i}], dnsConfig: {options: [{name: use-vc, value: ""}]}}}
  PodTemplate: {template: $POD}
  ReplicationController: {spec: {selector: {a: b}, template: $POD}}
  ResourceQuota: {spec: {hard: {count/others.example.org: "1000"}}}
admissionregistration.k8s.io/v1:
  MutatingWebhookConfiguration: {webhooks: [$HOOK]}
  ValidatingWebhookConfiguration: {webhooks: [$HOOK]}
  ValidatingAdmissionPolicy: {spec: {matchConstraints: {resourceRules: [$RULE]}, validations: [{expression: "true"}]}}
  ValidatingAdmissionPolicyBinding: {spec: {policyName: none, validationActions: [Audit]}}
apiregistration.k8s.io/v1:
  APIService: {metadata: {name: v1.example.org}, spec: {group: example.org, version: v1, groupPriorityMinimum: 9, versionPriority: 9}}
apps/v1:
  ControllerRevision: {revision: 1, data: {raw: {zero: 0, none: null, empty: "", list: []}}}
  DaemonSet: {spec: {selector: {matchLabels: {a: b}}, template: $POD}}
  ReplicaSet: {spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: $POD}}
autoscaling/v2:
  HorizontalPodAutoscaler: {spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}}}
batch/v1:
  CronJob: {spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}}}
  Job: {spec: {suspend: false, template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}
certificates.k8s.io/v1:
  CertificateSigningRequest: {spec: {signerName: example.org/s, usages: [client auth], request: $REQUEST}}
coordination.k8s.io/v1:
  Lease: {spec: {holderIdentity: "", leaseTransitions: 0}}
discovery.k8s.io/v1:
  EndpointSlice: {addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}], ports: [{port: 80}]}
events.k8s.io/v1:
  Event: {metadata: {name: new}, eventTime: "2020-01-01T00:00:00.000000Z", type: Normal, action: a, reason: r, reportingController: a.b/c,
          reportingInstance: i, regarding: {kind: Pod, name: p, namespace: $NS}}
flowcontrol.apiserver.k8s.io/v1:
  FlowSchema: {spec: {priorityLevelConfiguration: {name: catch-all}, matchingPrecedence: 900}}
  PriorityLevelConfiguration: {spec: {type: Limited, limited: {lendablePercent: 0, limitResponse: {type: Reject}}}}
networking.k8s.io/v1:
  IPAddress: {metadata: {name: 192.0.2.9}, spec: {parentRef: {group: "", resource: pods, name: p}}}
  Ingress: {spec: {defaultBackend: {service: {name: s, port: {number: 80}}}}}
  IngressClass: {spec: {controller: example.org/c}}
  ServiceCIDR: {spec: {cidrs: [127.78.0.0/24]}}
node.k8s.io/v1:
  RuntimeClass: {handler: h, scheduling: {nodeSelector: {a: b}}}
policy/v1:
  PodDisruptionBudget: {spec: {minAvailable: 0, selector: {}}}
rbac.authorization.k8s.io/v1:
  ClusterRole: {rules: [{verbs: [get], apiGroups: [""], resources: [pods], resourceNames: []}]}
  ClusterRoleBinding: {roleRef: {kind: ClusterRole, name: none}, subjects: [{kind: User, name: none}]}
resource.k8s.io/v1:
  DeviceClass: {spec: {config: [{opaque: {driver: example.org, parameters: {zero: 0, empty: "", list: [], map: {a: b}}}}]}}
  ResourceClaim: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: c}}]}}}
  ResourceClaimTemplate: {spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: c}}]}}}}
  ResourceSlice: {spec: {driver: example.org, allNodes: true, pool: {name: p, generation: 0, resourceSliceCount: 1}}}
scheduling.k8s.io/v1:
  PriorityClass: {value: 0, globalDefault: false, description: d}
storage.k8s.io/v1:
  CSIDriver: {spec: {attachRequired: false, volumeLifecycleModes: [Persistent]}}
  CSINode: {spec: {drivers: [{name: example.org, nodeID: i}]}}
  CSIStorageCapacity: {storageClassName: c, capacity: 1024Mi}
  StorageClass: {provisioner: example.org/p, allowVolumeExpansion: false, parameters: {a: b}}
  VolumeAttachment: {spec: {attacher: a, nodeName: i, source: {persistentVolumeName: v}}}
  VolumeAttributesClass: {driverName: example.org, parameters: {a: b}}
