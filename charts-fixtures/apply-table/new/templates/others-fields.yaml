apiVersion: apps/v1
kind: Deployment
metadata:
  name: others
spec:
  selector:
    matchLabels: {app: others}
  template:
    metadata:
      labels: {app: others}
    spec:
      containers:
        - name: app
          image: example.invalid/app:1
          env: [{name: A, value: "2"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Namespace }}-injected
  labels:
    version: {{ .Chart.Version }}
webhooks:
  - name: check.example.io
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: none, namespace: "{{ .Release.Namespace }}"}
