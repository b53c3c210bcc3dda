# What every route shares. It expects one Deployment, named cluster-autoscaler or as the stock chart names it, with a
# serviceAccountName and the autoscaler as its first container.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [rbac]
patches:
  - patch: |
      - { op: move, from: /ownName, path: /metadata/name }
    target: &autoscaler { kind: Deployment, name: '(.*(aws|azure|clusterapi|externalgrpc)-)?cluster-autoscaler' }
  - path: patch.yaml
    target: *autoscaler
