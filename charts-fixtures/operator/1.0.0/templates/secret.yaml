{{- $live := lookup "v1" "Secret" .Release.Namespace "credentials" }}
apiVersion: v1
kind: Secret
metadata:
  name: credentials
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $live }}
