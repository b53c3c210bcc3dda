# Lets only Prometheus reach the autoscaler's pod. Change the namespaces and labels to yours.
# The guard's proxy needs no rule, because it listens on loopback. The kubelet's probes are always allowed.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cluster-autoscaler
  namespace: kube-system
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: ca # the Helm release; the autoscaler's example manifests have app: cluster-autoscaler
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
          podSelector:
            matchLabels:
              app.kubernetes.io/name: prometheus
      ports:
        - port: 9601 # the guard's metrics
        - port: 8085 # the autoscaler's
