# For Kubeflow's training operator v1. Exit code 93 ends the job; 210 and 211 re-create the pod.
# Submit it with `kubectl create`. All pods must be able to write to the claim train-state: each
# pod's history there holds its budget, and the delay to wait out. So set no backoffLimit.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  generateName: train-  # With a fixed name, a resubmitted job would find the old job's histories.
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
              command:
                - failclass
                - run
                - --history=/state/$(POD).json
                - --
              # The pods wait for different times. The first to start must outwait the last, so
              # give init_process_group a timeout above the policy's max_backoff (30 minutes).
              args: [python, train.py]
              volumeMounts: [{name: state, mountPath: /state}]
          volumes: [{name: state, persistentVolumeClaim: {claimName: train-state}}]
    Worker: *replica
