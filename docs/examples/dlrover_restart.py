import time

from dlrover.python.elastic_agent.diagnosis.diagnosis_agent import DiagnosisAgent
from dlrover.trainer.torch.elastic_run import main

from failclass import classify, load_policy
from failclass.adapters import from_torch

policy, history, started = load_policy("policy.toml"), None, time.monotonic()


def diagnose(agent, native=DiagnosisAgent.diagnose_training_failure):
    global history, started
    left = from_torch(agent._agent_context.run_result)
    decision = classify(left, policy, history, runtime=time.monotonic() - started)
    history = decision.history
    print(decision, flush=True)
    agent._agent_context.remaining_failovers = 0 if decision.verdict == "abort" else 1
    time.sleep(decision.delay)
    started = time.monotonic()
    return native(agent)


DiagnosisAgent.diagnose_training_failure = diagnose
main()
