---
apiVersion: v1
kind: Node
metadata:
  annotations:
    node.alpha.kubernetes.io/ttl: "0"
  creationTimestamp: "2026-12-29T06:20:24Z"
  labels:
    kubernetes.io/hostname: drain-killed-1
    pool: drain-killed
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
    time: "2026-12-29T06:20:24Z"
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
    time: "2026-12-29T06:20:24Z"
  name: drain-killed-1
  uid: 0549575b-9e12-4fab-b96c-b9cfa9878425
spec:
  taints:
  - effect: NoSchedule
    key: pool
    value: drain-killed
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
