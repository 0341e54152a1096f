apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  greeting: {{ .Values.greeting }}
  revision: {{ .Release.Revision | quote }}
  colour: {{ .Values.colour }}
