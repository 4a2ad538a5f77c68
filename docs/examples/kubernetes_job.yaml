# A Job that acts on what the log says. The image needs failclass beside your program, and the
# claim train-state must exist: the history there holds the budget, and the delay to wait out.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 6  # Only for deaths that failclass did not live to see, such as OOMKilled.
  podFailurePolicy:
    rules:
      # Keep this first: an evicted program may die of an error that looks like a bug.
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      - action: FailJob
        onExitCodes: {containerName: train, operator: In, values: [93]}
      # The history counts 210. Unlike backoffLimit, its budget is refilled by a healthy run.
      - action: Ignore
        onExitCodes: {containerName: train, operator: In, values: [210, 211]}
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: example.com/train:1
          env:
            - name: JOB_UID  # Not the name, which a resubmitted Job would share.
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
          command:
            - failclass
            - run
            - --history=/state/$(JOB_UID).json
            - --termination-log=/dev/termination-log
            - --
          args: [python, train.py]
          volumeMounts: [{name: state, mountPath: /state}]
      volumes: [{name: state, persistentVolumeClaim: {claimName: train-state}}]
