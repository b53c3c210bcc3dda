# An externalgrpc provider. The autoscaler reaches the guard in plain text on loopback; the guard holds the client
# certificate. For a provider without TLS, use an http:// upstream and drop the three --upstream-* flags and guard-client.
# Helm replaces lists, so this file drops your own initContainers, extraVolumes, extraVolumeMounts and extraObjects
# unless you add them here. `capacity-guard inject` keeps them: see docs/install.md.

cloudProvider: externalgrpc
extraArgs:
  cloud-config: /etc/capacity-guard/grpc.yaml

initContainers:
  - name: capacity-guard
    image: capacity-guard:0.2.0 # EDIT: the image that you pushed
    restartPolicy: Always
    args:
      - serve
      - --provider=grpc
      - --state-configmap=capacity-guard-state
      - --upstream=https://cloud-provider.kube-system.svc:8086 # EDIT: the provider's address
      - --upstream-ca=/guard-client/ca.crt
      - --upstream-cert=/guard-client/tls.crt
      - --upstream-key=/guard-client/tls.key
    env:
      - { name: CAPACITY_GUARD_POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
    ports:
      - { name: guard-metrics, containerPort: 9601 }
    # The autoscaler starts only after this passes. Neither probe depends on the cloud.
    startupProbe: { httpGet: { path: /readyz, port: 9601 }, periodSeconds: 2, failureThreshold: 60 }
    livenessProbe: { httpGet: { path: /healthz, port: 9601 }, timeoutSeconds: 5, failureThreshold: 6 }
    # The limit holds 5,000 Nodes, and a `kubectl exec` beside them.
    resources: { requests: { cpu: 50m, memory: 200Mi }, limits: { memory: 384Mi } }
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: { drop: [ALL] }
      seccompProfile: { type: RuntimeDefault }
    volumeMounts:
      - { name: guard-tmp, mountPath: /tmp }
      - { name: guard-client, mountPath: /guard-client, readOnly: true }

# For the autoscaler's own container, so that the pod meets the restricted level. The guard does not need it.
containerSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }
  seccompProfile: { type: RuntimeDefault }

extraVolumes:
  - { name: guard-tmp, emptyDir: { sizeLimit: 1Mi } }
  - { name: guard-client, secret: { secretName: cloud-provider-client } } # EDIT: the autoscaler's client certificate
  - { name: guard-route, configMap: { name: capacity-guard-route } }

extraVolumeMounts:
  - { name: guard-route, mountPath: /etc/capacity-guard, readOnly: true }

extraObjects:
  - apiVersion: v1
    kind: ConfigMap
    metadata: { name: capacity-guard-route, namespace: '{{ .Release.Namespace }}' }
    data:
      grpc.yaml: |
        address: 127.0.0.1:8601
        grpc_timeout: 30s # covers the guard's census as well as the provider's call

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata: { name: capacity-guard, namespace: '{{ .Release.Namespace }}' }
    rules:
      - { apiGroups: [''], resources: [configmaps], verbs: [create] }
      - { apiGroups: [''], resources: [configmaps], resourceNames: [capacity-guard-state], verbs: [get, update] }

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: { name: capacity-guard, namespace: '{{ .Release.Namespace }}' }
    roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: capacity-guard }
    subjects:
      - kind: ServiceAccount
        name: '{{ include "cluster-autoscaler.serviceAccountName" . }}'
        namespace: '{{ .Release.Namespace }}'

  # Adds guardPodMonitor, unless Helm can see that the cluster lacks the Prometheus Operator. Offline it sees no kind at
  # all. The chart renders each item as a document, and "~" is an empty one.
  - >-
    ~{{ if or (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor")
    (not (.Capabilities.APIVersions.Has "v1/Pod")) }}{{ "\n---\n" }}{{ tpl (toYaml .Values.guardPodMonitor) . }}{{ end }}

# Add the labels that your podMonitorSelector asks for.
guardPodMonitor:
  apiVersion: monitoring.coreos.com/v1
  kind: PodMonitor
  metadata: { name: '{{ .Release.Name }}-capacity-guard', namespace: '{{ .Release.Namespace }}' }
  spec:
    selector:
      matchLabels:
        app.kubernetes.io/instance: '{{ .Release.Name }}'
        app.kubernetes.io/name: '{{ include "cluster-autoscaler.name" . }}'
    podMetricsEndpoints:
      - { port: guard-metrics, interval: 30s }
