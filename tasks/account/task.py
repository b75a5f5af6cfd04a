"""The account stage. It is no part of the method, so other settings trade the same forecasts again."""

from storage.cache import Outputs
from storage.schemas.account import RETURNS
from storage.tables import Ref
from tasks.account.metrics import summarise_account
from tasks.account.settings import AccountSettings
from tasks.account.simulation import simulate
from tasks.stage import stage


@stage("account")
def run_account(signals: Ref, realised: Ref, settings: AccountSettings) -> Outputs:
    """Trade the forecasts by the rule, through the last session of `realised`."""
    tables = simulate(signals.arrow(), realised.arrow(), settings)
    days = tables["days"]
    return tables | {"returns": days.select(RETURNS.names), "metrics": summarise_account(days.to_pandas())}
