import os

# Prefect reads these when it is imported, which only this package and flows.service do.
os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
