from nvidia_resiliency_ext.fault_tolerance import launcher

from failclass import classify, load_policy
from failclass.adapters import from_torch

policy, history = load_policy("policy.toml"), None


def monitor(agent, workers, native=launcher.LocalElasticAgent._monitor_workers):
    global history
    if (result := native(agent, workers)).is_failed():
        decision = classify(from_torch(result), policy, history)
        history = decision.history
        print(decision, flush=True)
        if decision.verdict == "abort":  # The launcher then stops every node, and exits 93.
            agent._rdzv_handler.attribution_stop_requested = lambda: True
    return result


launcher.LocalElasticAgent._monitor_workers = monitor
launcher.main()
