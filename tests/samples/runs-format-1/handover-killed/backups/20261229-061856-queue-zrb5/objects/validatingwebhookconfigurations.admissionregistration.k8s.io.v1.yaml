---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  annotations:
    meta.helm.sh/release-name: rel
    meta.helm.sh/release-namespace: handover-killed
  creationTimestamp: "2026-12-29T06:18:52Z"
  generation: 1
  labels:
    app.kubernetes.io/managed-by: Helm
  managedFields:
  - apiVersion: admissionregistration.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:meta.helm.sh/release-name: {}
          f:meta.helm.sh/release-namespace: {}
        f:labels:
          f:app.kubernetes.io/managed-by: {}
      f:webhooks:
        k:{"name":"check.handover-killed.test"}:
          .: {}
          f:admissionReviewVersions: {}
          f:clientConfig:
            f:service:
              f:name: {}
              f:namespace: {}
          f:name: {}
          f:sideEffects: {}
    manager: helm
    operation: Apply
    time: "2026-12-29T06:18:52Z"
  name: rel.handover-killed.test
  uid: 2353ef0e-e8de-4308-b614-d174ba64813e
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook
      namespace: handover-killed
      port: 443
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: check.handover-killed.test
  namespaceSelector: {}
  objectSelector: {}
  sideEffects: None
  timeoutSeconds: 10
