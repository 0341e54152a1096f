apiVersion: v1
kind: ConfigMap
metadata:
  name: z-first
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "-5"
    helm.sh/hook-delete-policy: hook-succeeded
data:
  a: b
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: hook
          image: {{ .Values.migration }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: a-last
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "10"
    helm.sh/hook-delete-policy: hook-succeeded
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: hook
          image: example.invalid/hook:1
---
apiVersion: batch/v1
kind: Job
metadata:
  name: announce
  annotations:
    helm.sh/hook: post-upgrade,post-install
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: hook
          image: example.invalid/hook:1
---
apiVersion: batch/v1
kind: Job
metadata:
  name: revert
  annotations:
    helm.sh/hook: pre-rollback
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: hook
          image: example.invalid/hook:1
