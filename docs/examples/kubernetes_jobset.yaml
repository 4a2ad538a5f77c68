# A JobSet acts only on a failed Job. So every failure fails the Job, whose message tells the
# verdicts apart. This needs JobSet 0.10 or later, and a claim train-state that all pods can write:
# each pod's history there holds its budget, and the delay to wait out.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
spec:
  failurePolicy:
    maxRestarts: 6  # Only for deaths that failclass did not live to see, such as OOMKilled.
    rules:
      - name: restart  # The histories count 210.
        action: RestartJobSetAndIgnoreMaxRestarts
        onJobFailureMessagePatterns: ["has condition DisruptionTarget", "exit code 21[01] matching"]
      - name: abort
        action: FailJobSet
        onJobFailureMessagePatterns: ["exit code 93 matching"]
  replicatedJobs:
    - name: node
      template:
        metadata:
          labels:
            trainer.kubeflow.org/trainjob-ancestor-step: trainer  # Only Trainer v2 needs this.
        spec:
          completionMode: Indexed
          backoffLimit: 0
          podFailurePolicy:
            rules:
              - {action: FailJob, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
              - {action: FailJob, onExitCodes: {operator: In, values: [93, 210, 211]}}
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: node  # Trainer v2 requires this name.
                  image: example.com/train:1
                  env:
                    - name: JOBSET_UID  # It outlives a restart, but not a resubmission.
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.labels['jobset.sigs.k8s.io/jobset-uid']
                    - name: JOB
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.labels['batch.kubernetes.io/job-name']
                    # The pods wait for different times. The first to start must outwait the
                    # last, so keep this above the policy's max_backoff.
                    - {name: PET_RDZV_CONF, value: timeout=2400}
                  command:
                    - failclass
                    - run
                    - --history=/state/$(JOBSET_UID)-$(JOB)-$(JOB_COMPLETION_INDEX).json
                    - --
                    - torchrun
                    - train.py
                  volumeMounts: [{name: state, mountPath: /state}]
              volumes: [{name: state, persistentVolumeClaim: {claimName: train-state}}]
