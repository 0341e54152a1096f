---
apiVersion: v1
kind: Node
metadata:
  annotations:
    node.alpha.kubernetes.io/ttl: "0"
  creationTimestamp: "2026-12-29T06:20:18Z"
  labels:
    kubernetes.io/hostname: drain-done-1
    pool: drain-done
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:node.alpha.kubernetes.io/ttl: {}
    manager: kube-controller-manager
    operation: Update
    time: "2026-12-29T06:20:18Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/hostname: {}
          f:pool: {}
      f:spec:
        f:taints: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:20:18Z"
  name: drain-done-1
  uid: c85123ca-6301-4774-85b8-4be9a5ddb7fb
spec:
  taints:
  - effect: NoSchedule
    key: pool
    value: drain-done
status:
  allocatable:
    cpu: "8"
    memory: 32Gi
    pods: "110"
  capacity:
    cpu: "8"
    memory: 32Gi
    pods: "110"
  conditions:
  - lastHeartbeatTime: null
    lastTransitionTime: null
    status: "True"
    type: Ready
  daemonEndpoints:
    kubeletEndpoint:
      Port: 0
  nodeInfo:
    architecture: ""
    bootID: ""
    containerRuntimeVersion: ""
    kernelVersion: ""
    kubeProxyVersion: ""
    kubeletVersion: v1.34.3
    machineID: ""
    operatingSystem: ""
    osImage: ""
    systemUUID: ""
