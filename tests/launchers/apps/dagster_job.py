from dagster import RetryPolicy, job, op
from dagster_retry import by_cause
from scripted_job import policy_in, work


@op(config_schema=str, retry_policy=RetryPolicy(max_retries=20))
def train(context):
    with by_cause(context, context.op_config, policy_in(context.op_config), deaths=1):
        return work(context.op_config)


@job
def pipeline():
    train()
