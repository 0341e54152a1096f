apiVersion: v1
kind: Service
metadata:
  name: webhook
spec:
  selector: {app: "{{ .Release.Name }}"}
  ports: [{port: 443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}.example.io
webhooks:
  - name: check.example.io
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: webhook, namespace: "{{ .Release.Namespace }}"}
