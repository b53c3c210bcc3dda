# Written by hand, with the spellings that a careless filter would change.
apiVersion: v1
kind: ServiceAccount
metadata: { name: '007', namespace: '1e3' } # spaced as its author likes
---
# Nothing here yet.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: '007'
  namespace: '1e3'
spec:
  selector:
    matchLabels: &labels
      app: scaler
  template:
    metadata:
      labels: *labels
      annotations: {}
    spec:
      serviceAccountName: '007'
      terminationGracePeriodSeconds: 9007199254740993
      enableServiceLinks: no
      containers:
        # Runs the GPU pools (größer als 90).
        - name: main
          image: mirror.example.com:5000/scaler:v1.32.0
          command: [/cluster-autoscaler]
          args:
            - --cloud-provider # the flag, then its value
            - aws
          env:
            - name: AWS_REGION
              value: eu-west-1 # Ireland
            - name: SINCE
              value: 2024-01-01
      volumes:
        - name: own
          secret:
            secretName: own
            defaultMode: 0440
