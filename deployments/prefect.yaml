# Written by `fairpipe deploy --prefect-yaml`.
name: fairpipe
pull: []
deployments:
- name: on-demand
  entrypoint: fairpipe.flows.benchmark
  work_pool:
    name: fairpipe
  tags:
  - fairpipe
  schedules: []
- name: on-demand
  entrypoint: fairpipe.flows.diagnose
  work_pool:
    name: fairpipe
  tags:
  - fairpipe
  schedules: []
- name: on-demand
  entrypoint: fairpipe.flows.llm_eval
  work_pool:
    name: fairpipe
  tags:
  - fairpipe
  schedules: []
- name: on-demand
  entrypoint: fairpipe.flows.model_audit
  work_pool:
    name: fairpipe
  tags:
  - fairpipe
  schedules: []
- name: on-demand
  entrypoint: fairpipe.flows.monitor
  work_pool:
    name: fairpipe
  tags:
  - fairpipe
  schedules: []
- name: on-demand
  entrypoint: fairpipe.flows.prediction_audit
  work_pool:
    name: fairpipe
  tags:
  - fairpipe
  schedules: []
- name: on-demand
  entrypoint: fairpipe.flows.toolbench_audit
  work_pool:
    name: fairpipe
  tags:
  - fairpipe
  schedules: []
- name: on-demand
  entrypoint: fairpipe.flows.toolbench_eval
  work_pool:
    name: fairpipe
  tags:
  - fairpipe
  schedules: []
- name: on-demand
  entrypoint: fairpipe.flows.toolbench_generate
  work_pool:
    name: fairpipe
  tags:
  - fairpipe
  schedules: []
