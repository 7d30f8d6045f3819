"""Each user's best unseen items, by item-based collaborative filtering.

After `user_vectors`, one branch counts `cooccurrence` and wraps its columns while the other runs
`split_preferences`. They meet at `join`, and `partial_multiply` scores. Where a ranker is asked for,
`learn_ranker` learns it, `signals` feeds it, and `model` saves it for live answers. `hindsight` measures yesterday's
lists on today's rows. Nothing is visible before `publish`.

Trigger with changed settings to try them out: the run gets its own output, and the pipeline's result stays.
"""

from nearkin_airflow.deployment import deployments
from nearkin_airflow.operators import PlanOperator
from nearkin_airflow.sensors import InputSensor
from nearkin_airflow.wiring import publish_after, stages_after

for deployment in deployments("item_recommendations"):
    with deployment.dag(__doc__):
        plan = PlanOperator(deployment=deployment)
        InputSensor(deployment=deployment) >> plan
        stages = stages_after(plan, deployment)
        publish_after(stages, deployment)
