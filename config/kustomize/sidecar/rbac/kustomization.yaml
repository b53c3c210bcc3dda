# Binds the Role to the autoscaler's service account. A replacement needs the exact name of its source, so the
# Deployment bears a fixed one here, and the parent component gives it its own back.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [rbac.yaml]
patches:
  - patch: |
      - { op: copy, from: /metadata/name, path: /ownName }
      - { op: replace, path: /metadata/name, value: cluster-autoscaler }
    target: { kind: Deployment, name: '(.*(aws|azure|clusterapi|externalgrpc)-)?cluster-autoscaler' }
replacements:
  - source: { kind: Deployment, name: cluster-autoscaler, fieldPath: spec.template.spec.serviceAccountName }
    targets:
      - { select: { kind: RoleBinding, name: capacity-guard }, fieldPaths: [subjects.0.name] }
