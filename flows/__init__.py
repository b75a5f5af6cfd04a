import os

# Prefect reads these when it is imported, and every way into afterbell starts here.
os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
