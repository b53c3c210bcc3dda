# Cluster API, with the autoscaler in the management cluster. Set clusterAPIKubeconfigSecret in your own values.
# The guard watches Nodes and saves its state in the workload cluster, with that kubeconfig's rights, so it needs no Role.
# Helm replaces lists, so this file drops your own initContainers, extraVolumes, extraVolumeMounts and extraObjects
# unless you add them here. `capacity-guard inject` keeps them: see docs/install.md.

cloudProvider: clusterapi
clusterAPIMode: kubeconfig-incluster
extraArgs:
  cloud-config: /etc/capacity-guard/kubeconfig

initContainers:
  - name: capacity-guard
    image: capacity-guard:0.2.0 # EDIT: the image that you pushed
    restartPolicy: Always
    args:
      - serve
      - --provider=cluster-api
      - --upstream-kubeconfig=in-cluster
      - --kubeconfig=/guard-workload/value
      - --state-configmap=kube-system/capacity-guard-state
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
      - { name: cluster-api-kubeconfig, mountPath: /guard-workload, readOnly: true } # the chart's volume

# For the autoscaler's own container, so that the pod meets the restricted level. The guard does not need it.
containerSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }
  seccompProfile: { type: RuntimeDefault }

extraVolumes:
  - { name: guard-tmp, emptyDir: { sizeLimit: 1Mi } }
  - { name: guard-route, configMap: { name: capacity-guard-route } }

extraVolumeMounts:
  - { name: guard-route, mountPath: /etc/capacity-guard, readOnly: true }

extraObjects:
  - apiVersion: v1
    kind: ConfigMap
    metadata: { name: capacity-guard-route, namespace: '{{ .Release.Namespace }}' }
    data:
      kubeconfig: |
        apiVersion: v1
        kind: Config
        current-context: guard
        contexts: [{ name: guard, context: { cluster: guard } }]
        clusters: [{ name: guard, cluster: { server: "http://127.0.0.1:8601" } }]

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
