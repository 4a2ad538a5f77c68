# For Kubeflow's training operator v1. Exit code 93 ends the job; 210 and 211 re-create the pod.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
spec:
  pytorchReplicaSpecs:
    Master: &replica
      replicas: 1
      restartPolicy: ExitCode
      template:
        spec:
          containers:
            - name: pytorch
              image: example.com/train:1
              env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
              # Kubeflow may not count these restarts, so the history keeps the budget.
              command: [failclass, run, --history, "/state/$(POD).json", --, python, train.py]
              volumeMounts: [{name: state, mountPath: /state}]
          volumes: [{name: state, persistentVolumeClaim: {claimName: train-state}}]
    Worker: *replica
