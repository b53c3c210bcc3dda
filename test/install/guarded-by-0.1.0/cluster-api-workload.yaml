---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scaler
  namespace: restricted
spec:
  selector:
    matchLabels:
      app: scaler
  template:
    metadata:
      labels:
        app: scaler
      annotations:
        capacity-guard/injected: '{"annotations":{},"blanks":{},"checksum":"7bef575127493452","choices":{},"derived":["kubeconfig","provider","state-configmap","upstream-kubeconfig"],"variables":{},"volumes":["guard-tmp","guard-route"],"word":{"now":"--cloud-config=/etc/capacity-guard/kubeconfig"}}'
    spec:
      serviceAccountName: scaler
      initContainers:
        - name: own
          image: own
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            seccompProfile:
              type: RuntimeDefault
        - name: capacity-guard
          image: registry.example.com/capacity-guard:0.1.0
          restartPolicy: Always
          args:
            - serve
            - --busy-deletes=refuse
            - --findings=true
            - --kubeconfig=/workload/value
            - --mode=observe
            - --on-unverifiable=allow-growth
            - --provider=cluster-api
            - --state-configmap=kube-system/scaler-capacity-guard-state
            - --upstream-kubeconfig=in-cluster
          env:
            - name: CAPACITY_GUARD_POD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: guard-metrics
              containerPort: 9601
          startupProbe:
            httpGet:
              path: /readyz
              port: 9601
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet:
              path: /healthz
              port: 9601
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: 50m
              memory: 200Mi
            limits:
              memory: 384Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: workload
              mountPath: /workload
              readOnly: true
            - name: guard-tmp
              mountPath: /tmp
      containers:
        - name: main
          image: registry.k8s.io/autoscaling/cluster-autoscaler:v1.35.0
          command:
            - ./cluster-autoscaler
            - --cloud-provider=clusterapi
            - --kubeconfig=/workload/value
            - --clusterapi-cloud-config-authoritative
            - --cloud-config=/etc/capacity-guard/kubeconfig
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: own
              mountPath: /own
            - name: workload
              mountPath: /workload
            - name: guard-route
              mountPath: /etc/capacity-guard
              readOnly: true
      volumes:
        - name: own
          emptyDir: {}
        - name: workload
          secret:
            secretName: workload
        - name: guard-tmp
          emptyDir:
            sizeLimit: 1Mi
        - name: guard-route
          configMap:
            name: scaler-capacity-guard
---
apiVersion: v1
kind: Secret
metadata:
  name: workload
  namespace: restricted
data: {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: scaler-capacity-guard
  namespace: restricted
  labels:
    app.kubernetes.io/name: capacity-guard
data:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: guard
    contexts:
      - name: guard
        context:
          cluster: guard
    clusters:
      - name: guard
        cluster:
          server: http://127.0.0.1:8601
