apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: { name: capacity-guard, namespace: kube-system }
spec:
  selector:
    matchLabels: { capacity-guard/sidecar: 'true' }
  podMetricsEndpoints:
    - { port: guard-metrics, interval: 30s }
