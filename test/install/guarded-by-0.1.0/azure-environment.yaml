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
        capacity-guard/injected: '{"annotations":{},"blanks":{},"checksum":"f6b44378fda71ea3","choices":{},"derived":["provider","state-configmap"],"variables":{"ARM_CLOUD":null,"AZURE_ENVIRONMENT_FILEPATH":null},"volumes":["guard-tmp","guard-route"],"word":{"now":"--cloud-config=/etc/capacity-guard/azure.json"},"written":{"ARM_CLOUD":"3fefcb88906d0f08","AZURE_ENVIRONMENT_FILEPATH":"dcc01085b8184fa3"}}'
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
          image: registry.k8s.io/autoscaling/cluster-autoscaler:v1.32.0
          command:
            - ./cluster-autoscaler
            - --cloud-provider=azure
            - --cloud-config=/etc/capacity-guard/azure.json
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
            - name: guard-route
              mountPath: /etc/capacity-guard
              readOnly: true
          env:
            - name: ARM_CLOUD
              value: AzureStackCloud
            - name: AZURE_ENVIRONMENT_FILEPATH
              value: /etc/capacity-guard/environment.json
      volumes:
        - name: own
          emptyDir: {}
        - name: guard-tmp
          emptyDir:
            sizeLimit: 1Mi
        - name: guard-route
          configMap:
            name: scaler-capacity-guard
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: scaler-capacity-guard
  namespace: restricted
  labels:
    app.kubernetes.io/name: capacity-guard
data:
  azure.json: |
    {
      "disableAzureStackCloud": true
    }
  environment.json: |
    {
      "name": "AzurePublicCloud",
      "resourceManagerEndpoint": "http://127.0.0.1:8601/",
      "activeDirectoryEndpoint": "https://login.microsoftonline.com/",
      "serviceManagementEndpoint": "https://management.core.windows.net/",
      "tokenAudience": "https://management.azure.com/",
      "storageEndpointSuffix": "core.windows.net"
    }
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
