---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  annotations:
    meta.helm.sh/release-name: rel
    meta.helm.sh/release-namespace: handover-done
  creationTimestamp: "2026-12-29T06:18:45Z"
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
        k:{"name":"check.handover-done.test"}:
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
    time: "2026-12-29T06:18:45Z"
  name: rel.handover-done.test
  uid: f7510220-8c8f-4734-a091-15e014223a76
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook
      namespace: handover-done
      port: 443
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: check.handover-done.test
  namespaceSelector: {}
  objectSelector: {}
  sideEffects: None
  timeoutSeconds: 10
