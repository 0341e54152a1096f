apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  logLevel: {{ .Values.logLevel }}
  workers: {{ .Values.workers | quote }}
