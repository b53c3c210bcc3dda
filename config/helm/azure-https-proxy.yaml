# Azure, by HTTPS_PROXY. For any autoscaler version and identity, and the only route for 1.32.0 with workload identity.
# Helm replaces lists, so this file drops your own initContainers, extraVolumes, extraVolumeMounts and extraObjects
# unless you add them here. `capacity-guard inject` keeps them: see docs/install.md.

cloudProvider: azure
extraEnv:
  HTTPS_PROXY: http://127.0.0.1:8601
  NO_PROXY: $(KUBERNETES_SERVICE_HOST) # must never cover management.azure.com
  SSL_CERT_DIR: /guard-tls
podAnnotations:
  kubernetes.azure.com/no-http-proxy-vars: 'true' # or AKS may inject a proxy of its own

initContainers:
  - name: capacity-guard
    image: capacity-guard:0.2.0 # EDIT: the image that you pushed
    restartPolicy: Always
    args:
      - serve
      - --provider=azure
      - --state-configmap=capacity-guard-state
      - --cert-dir=/guard-tls
      - --state-dir=/guard-key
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
      - { name: guard-tls, mountPath: /guard-tls }
      - { name: guard-key, mountPath: /guard-key }

# For the autoscaler's own container, so that the pod meets the restricted level. The guard does not need it.
containerSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }
  seccompProfile: { type: RuntimeDefault }

extraVolumes:
  - { name: guard-tmp, emptyDir: { sizeLimit: 1Mi } }
  - { name: guard-tls, emptyDir: { sizeLimit: 1Mi } }
  - { name: guard-key, emptyDir: { medium: Memory, sizeLimit: 1Mi } }

extraVolumeMounts:
  - { name: guard-tls, mountPath: /guard-tls, readOnly: true }

extraObjects:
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
