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
        capacity-guard/injected: '{"annotations":{},"blanks":{},"choices":{},"derived":["provider","state-configmap"],"variables":{"ARM_BASE_URL_FOR_AP_CLIENT":null,"HOSTED_RESOURCE_PROXY_URL":null},"volumes":["guard-tmp"],"written":{"ARM_BASE_URL_FOR_AP_CLIENT":"1e8b7319ed834f7c","HOSTED_RESOURCE_PROXY_URL":"1e8b7319ed834f7c"}}'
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
            - --mode=observe
            - --on-unverifiable=allow-growth
            - --provider=azure
            - --state-configmap=scaler-capacity-guard-state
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
            - name: guard-tmp
              mountPath: /tmp
      containers:
        - name: main
          image: registry.k8s.io/autoscaling/cluster-autoscaler:v1.35.0
          command:
            - ./cluster-autoscaler
            - --cloud-provider=azure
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
          env:
            - name: HOSTED_RESOURCE_PROXY_URL
              value: http://127.0.0.1:8601
            - name: ARM_BASE_URL_FOR_AP_CLIENT
              value: http://127.0.0.1:8601
      volumes:
        - name: own
          emptyDir: {}
        - name: guard-tmp
          emptyDir:
            sizeLimit: 1Mi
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
