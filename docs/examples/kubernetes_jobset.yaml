# A JobSet acts only on a failed Job. So every failure fails the Job, whose message tells the
# verdicts apart. This needs JobSet 0.10 or later.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
spec:
  failurePolicy:
    maxRestarts: 3  # Whatever no rule matches, 210 included, restarts and counts.
    rules:
      - name: retry
        action: RestartJobSetAndIgnoreMaxRestarts
        onJobFailureMessagePatterns: ["has condition DisruptionTarget", "exit code 211 matching"]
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
                  command: [failclass, run, --, torchrun, train.py]
