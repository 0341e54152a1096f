apiVersion: apps/v1
kind: Deployment
metadata:
  name: edited
spec:
  replicas: 1
  selector:
    matchLabels: {app: edited}
  template:
    metadata:
      labels: {app: edited}
    spec:
      containers:
        - name: app
          image: example.invalid/app:1
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Namespace }}-placeholder
  labels:
    version: {{ .Chart.Version }}
webhooks:
  - name: check.example.io
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: none, namespace: "{{ .Release.Namespace }}"}
      caBundle: ""
