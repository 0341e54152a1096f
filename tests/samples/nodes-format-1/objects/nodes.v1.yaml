---
apiVersion: v1
kind: Node
metadata:
  annotations:
    node.alpha.kubernetes.io/ttl: "0"
  creationTimestamp: "2026-12-25T15:06:23Z"
  labels:
    kubernetes.io/arch: amd64
    kubernetes.io/hostname: node-a
    kubernetes.io/os: linux
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/arch: {}
          f:kubernetes.io/hostname: {}
          f:kubernetes.io/os: {}
    manager: unknown
    operation: Update
    time: "2026-12-25T15:06:23Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:node.alpha.kubernetes.io/ttl: {}
    manager: kube-controller-manager
    operation: Update
    time: "2026-12-25T15:06:24Z"
  name: node-a
  uid: 156dfa01-9c5f-4bd9-a339-8331b24b5ca8
spec: {}
status:
  allocatable:
    cpu: 1k
    ephemeral-storage: 4000Gi
    memory: 4000Gi
    pods: 1k
  capacity:
    cpu: 1k
    ephemeral-storage: 4000Gi
    memory: 4000Gi
    pods: 1k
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
---
apiVersion: v1
kind: Node
metadata:
  annotations:
    node.alpha.kubernetes.io/ttl: "0"
  creationTimestamp: "2026-12-25T15:06:23Z"
  labels:
    kubernetes.io/arch: amd64
    kubernetes.io/hostname: node-b
    kubernetes.io/os: linux
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/arch: {}
          f:kubernetes.io/hostname: {}
          f:kubernetes.io/os: {}
    manager: unknown
    operation: Update
    time: "2026-12-25T15:06:23Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:node.alpha.kubernetes.io/ttl: {}
    manager: kube-controller-manager
    operation: Update
    time: "2026-12-25T15:06:24Z"
  name: node-b
  uid: f40c7150-91d0-42a2-8a34-8d78444eb695
spec: {}
status:
  allocatable:
    cpu: 1k
    ephemeral-storage: 4000Gi
    memory: 4000Gi
    pods: 1k
  capacity:
    cpu: 1k
    ephemeral-storage: 4000Gi
    memory: 4000Gi
    pods: 1k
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
---
apiVersion: v1
kind: Node
metadata:
  annotations:
    node.alpha.kubernetes.io/ttl: "0"
  creationTimestamp: "2026-12-25T15:06:23Z"
  labels:
    kubernetes.io/arch: amd64
    kubernetes.io/hostname: node-c
    kubernetes.io/os: linux
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/arch: {}
          f:kubernetes.io/hostname: {}
          f:kubernetes.io/os: {}
    manager: unknown
    operation: Update
    time: "2026-12-25T15:06:23Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:node.alpha.kubernetes.io/ttl: {}
    manager: kube-controller-manager
    operation: Update
    time: "2026-12-25T15:06:24Z"
  name: node-c
  uid: 1f297fb6-0074-4e98-888b-b2a8839b87a3
spec: {}
status:
  allocatable:
    cpu: 1k
    ephemeral-storage: 4000Gi
    memory: 4000Gi
    pods: 1k
  capacity:
    cpu: 1k
    ephemeral-storage: 4000Gi
    memory: 4000Gi
    pods: 1k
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
