"""A split test: each user gets the lists of one arm, and the orders show which arm earns more.

It runs for a day once every pipeline that is one of its arms has published that day. `assign` divides the users,
`lists` takes each one's list from their arm, and `outcomes` compares the arms. Its XCom `report` has the `verdict`.
"""

from nearkin_airflow.deployment import deployments
from nearkin_airflow.operators import PlanOperator
from nearkin_airflow.sensors import InputSensor
from nearkin_airflow.wiring import publish_after, stages_after

for deployment in deployments("split_test"):
    with deployment.dag(__doc__):
        plan = PlanOperator(deployment=deployment)
        InputSensor(deployment=deployment) >> plan
        stages = stages_after(plan, deployment)
        publish_after(stages, deployment)
