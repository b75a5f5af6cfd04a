import os

# Prefect and the model hub read these when they are imported, and every way into afterbell starts here.
os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false", HF_HUB_DISABLE_TELEMETRY="1")
