# Azure, by environment file. Not for workload identity, nor for autoscaler 1.35 and later.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../sidecar]
configMapGenerator:
  - { name: capacity-guard-route, namespace: kube-system, files: [azure.json, environment.json] }
patches:
  # patch.yaml finds the container by name, so the container bears that name meanwhile.
  - patch: |
      - { op: copy, from: /spec/template/spec/containers/0/name, path: /ownContainerName }
      - { op: replace, path: /spec/template/spec/containers/0/name, value: cluster-autoscaler }
    target: &autoscaler { kind: Deployment, name: '(.*(aws|azure|clusterapi|externalgrpc)-)?cluster-autoscaler' }
  - path: patch.yaml
    target: *autoscaler
  - patch: |
      - { op: move, from: /ownContainerName, path: /spec/template/spec/containers/0/name }
    target: *autoscaler
  - patch: |
      - op: add
        path: /spec/template/spec/containers/0/command/-
        value: --cloud-config=/etc/capacity-guard/azure.json
    target: *autoscaler
