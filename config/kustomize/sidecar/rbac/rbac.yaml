apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: capacity-guard, namespace: kube-system }
rules:
  - { apiGroups: [''], resources: [configmaps], verbs: [create] }
  - { apiGroups: [''], resources: [configmaps], resourceNames: [capacity-guard-state], verbs: [get, update] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: capacity-guard, namespace: kube-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: capacity-guard }
subjects:
  - { kind: ServiceAccount, name: cluster-autoscaler } # in the binding's own namespace
