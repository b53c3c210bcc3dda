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
        kubernetes.azure.com/no-http-proxy-vars: "true"
        capacity-guard/injected: '{"annotations":{"kubernetes.azure.com/no-http-proxy-vars":null},"blanks":{},"choices":{"monitorLabels":{"release":"prometheus"},"podMonitor":true,"route":"azure-https-proxy"},"derived":["cert-dir","provider","state-configmap","state-dir"],"variables":{"HTTPS_PROXY":{"name":"HTTPS_PROXY","value":"http://user:hunter2@proxy.test:3128"},"NO_PROXY":{"name":"NO_PROXY","valueFrom":{"secretKeyRef":{"key":"exempt","name":"proxy"}}},"SSL_CERT_DIR":null},"volumes":["guard-tmp","guard-key","guard-tls"],"written":{"HTTPS_PROXY":"1e8b7319ed834f7c","NO_PROXY":"b9875adacacb46aa","SSL_CERT_DIR":"91150e004c9edab6"}}'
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
            - --cert-dir=/guard-tls
            - --findings=true
            - --mode=observe
            - --on-unverifiable=allow-growth
            - --provider=azure
            - --state-configmap=scaler-capacity-guard-state
            - --state-dir=/guard-key
          env:
            - name: CAPACITY_GUARD_POD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: CAPACITY_GUARD_UPSTREAM_PROXY
              value: http://user:hunter2@proxy.test:3128
            - name: NO_PROXY
              valueFrom:
                secretKeyRef:
                  name: proxy
                  key: exempt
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
            - name: guard-tls
              mountPath: /guard-tls
            - name: guard-tmp
              mountPath: /tmp
            - name: guard-key
              mountPath: /guard-key
      containers:
        - name: main
          image: registry.k8s.io/autoscaling/cluster-autoscaler:v1.29.0
          command:
            - ./cluster-autoscaler
            - --cloud-provider=azure
          env:
            - name: HTTPS_PROXY
              value: http://127.0.0.1:8601
            - name: NO_PROXY
              valueFrom: null
              value: .svc,$(KUBERNETES_SERVICE_HOST)
            - name: SSL_CERT_DIR
              value: /guard-tls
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
            - name: proxy
              mountPath: /proxy
            - name: guard-tls
              mountPath: /guard-tls
              readOnly: true
      volumes:
        - name: own
          emptyDir: {}
        - name: proxy
          secret:
            secretName: proxy
        - name: guard-tmp
          emptyDir:
            sizeLimit: 1Mi
        - name: guard-key
          emptyDir:
            medium: Memory
            sizeLimit: 1Mi
        - name: guard-tls
          emptyDir:
            sizeLimit: 1Mi
---
apiVersion: v1
kind: Secret
metadata:
  name: proxy
  namespace: restricted
data:
  exempt: LnN2Yw==
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: scaler-capacity-guard
  namespace: restricted
  labels:
    app.kubernetes.io/name: capacity-guard
rules:
  - apiGroups:
      - ""
    resources:
      - configmaps
    verbs:
      - create
  - apiGroups:
      - ""
    resources:
      - configmaps
    resourceNames:
      - scaler-capacity-guard-state
    verbs:
      - get
      - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: scaler-capacity-guard
  namespace: restricted
  labels:
    app.kubernetes.io/name: capacity-guard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: scaler-capacity-guard
subjects:
  - kind: ServiceAccount
    name: scaler
    namespace: restricted
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: scaler-capacity-guard
  namespace: restricted
  labels:
    release: prometheus
    app.kubernetes.io/name: capacity-guard
spec:
  selector:
    matchLabels:
      app: scaler
  podMetricsEndpoints:
    - port: guard-metrics
      interval: 30s
