# Moves Datasets from dataset.baize.io to dataset.baizeai.io, without syncing their data again:
#
#   chartup migrate --from datasets.dataset.baize.io --to datasets.dataset.baizeai.io --rules dataset-rules.yaml
rules:
  # The new controller takes each for one whose first round has succeeded.
  - merge:
      metadata: {labels: {app.kubernetes.io/part-of: baize}}
      spec: {dataSyncRound: 1}
      status: {phase: READY, inProcessing: false, lastSucceedRound: 1}
  - when: object.spec.source.type in ['S3', 'HTTP'] && object.spec.source.?options.rcloneOp.hasValue()
    patch:
      - {op: move, from: /spec/source/options/rcloneOp, path: /spec/source/options/syncMode}

children:
  - kind: PersistentVolumeClaim
    merge: &relabel
      metadata:
        labels:
          baize.io/dataset-name: "{{ .owner.metadata.name }}"
          dataset.baize.io/name: null
  # NFS sources have these.
  - kind: PersistentVolume
    merge: *relabel

create:
  # The controller finds the round's Job by its name, and starts no other.
  - when: "!(object.spec.source.type in ['PVC', 'NFS'])"
    template: |
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: dataset-{{ .owner.metadata.name }}-round-1
        labels:
          baize.io/dataset-name: {{ .owner.metadata.name | quote }}
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - {name: done, image: busybox, command: ["true"]}
