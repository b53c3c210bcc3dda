apiVersion: apps/v1
kind: Deployment
metadata: { name: cluster-autoscaler }
spec:
  template:
    metadata:
      labels: { capacity-guard/sidecar: 'true' } # for the PodMonitor
    spec:
      initContainers:
        - name: capacity-guard
          image: capacity-guard:0.2.0
          restartPolicy: Always
          args: [serve]
          # Variables merge by name, so an overlay can change one setting and leave the rest.
          env:
            - { name: CAPACITY_GUARD_STATE_CONFIGMAP, value: capacity-guard-state }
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
      volumes:
        - { name: guard-tmp, emptyDir: { sizeLimit: 1Mi } }
