# `afterbell up` deploys from this file. For a server of your own, or Prefect Cloud:
#   prefect work-pool create afterbell --type process
#   prefect deploy --all
name: afterbell
prefect-version: 3.10.0

# The worker has afterbell installed, so there is no code to fetch.
pull: []

deployments:
  - name: us
    entrypoint: flows.nightly:nightly
    parameters: {name: us}
    schedules: [{cron: "30 17 * * 1-5", timezone: America/New_York}]
    work_pool: {name: afterbell}

  - name: kr
    entrypoint: flows.nightly:nightly
    parameters: {name: kr}
    schedules: [{cron: "30 20 * * 1-5", timezone: Asia/Seoul}]
    work_pool: {name: afterbell}

  - name: jp
    entrypoint: flows.nightly:nightly
    parameters: {name: jp}
    schedules: [{cron: "0 17 * * 1-5", timezone: Asia/Tokyo}]
    work_pool: {name: afterbell}

  - name: on-demand
    entrypoint: flows.backtest:backtest
    work_pool: {name: afterbell}
