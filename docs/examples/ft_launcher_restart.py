import time

from nvidia_resiliency_ext.fault_tolerance import launcher

from failclass import classify, load_policy
from failclass.adapters import from_torch

policy, history, started = load_policy("policy.toml"), None, time.monotonic()


def monitor(agent, workers, native=launcher.LocalElasticAgent._monitor_workers):
    global history, started
    if (result := native(agent, workers)).is_failed():
        decision = classify(from_torch(result), policy, history, runtime=time.monotonic() - started)
        history = decision.history
        print(decision, flush=True)
        if decision.verdict == "abort":  # The launcher then stops every node, and exits 93.
            agent._rdzv_handler.attribution_stop_requested = lambda: True
        time.sleep(decision.delay)
        started = time.monotonic()
    return result


launcher.LocalElasticAgent._monitor_workers = monitor
launcher.main()
