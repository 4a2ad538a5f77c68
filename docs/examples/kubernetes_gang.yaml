# A job for kubernetes_operator.py: three pods that are restarted together. The operator keeps
# the history and applies the delay, so the pods need no --history.
apiVersion: v1
kind: PodTemplate
metadata:
  name: train
  labels:
    example.com/workers: "3"
template:
  spec:
    containers:
      - name: train
        image: example.com/train:1
        command: [failclass, run, --termination-log, /dev/termination-log, --]
        args: [python, train.py]
        env:
          - name: RANK
            valueFrom:
              fieldRef:
                fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
