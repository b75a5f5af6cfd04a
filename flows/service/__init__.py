import flows.engine.on_prefect  # noqa: F401 (switches telemetry off)
