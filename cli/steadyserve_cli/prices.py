"""What a SageMaker instance costs, from AWS's price list or the user's own file."""

import json
from pathlib import Path

from boto3 import Session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from steadyserve_cli.errors import explain
from steadyserve_control.spec import instance_types
from steadyserve_control.spec.checks import is_finite

HOURS_A_MONTH = 730
# CloudWatch's list prices in us-east-1, in US dollars, with no free tier.
ALARM_MONTHLY_USD, DASHBOARD_MONTHLY_USD, METRIC_READ_USD = 0.10, 3.0, 0.01e-3

SERVERLESS = "serverless"
"""Stands in a price file for one GB of a serverless endpoint's memory, for an hour of work."""
_SERVERLESS_GB_HOUR_USD = 0.072

# The list covers every region, but only a few serve it.
_LIST_REGION = "us-east-1"
_BRIEF = Config(connect_timeout=5, read_timeout=10, retries={"total_max_attempts": 2})


def hourly_price(session: Session, instance_type: str, region: str, option: str = "--price") -> float:
    """Return the on-demand US dollars for one hour of real-time hosting. Any failure is a `ValueError`."""
    fields = {
        "regionCode": region,
        "productFamily": "ML Instance",
        "component": "Hosting",
        "instanceName": instance_type,
    }
    failure = f"the price of {instance_type} in {region} is unknown"
    try:
        answer = session.client("pricing", region_name=_LIST_REGION, config=_BRIEF).get_products(
            ServiceCode="AmazonSageMaker",
            Filters=[{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in fields.items()],
        )
        prices = {
            float(dimension["pricePerUnit"]["USD"])
            for product in answer["PriceList"]
            for term in json.loads(product)["terms"].get("OnDemand", {}).values()
            for dimension in term["priceDimensions"].values()
        } - {0}  # A free tier is listed as a price of nothing.
    except (BotoCoreError, ClientError) as error:
        raise ValueError(f"{failure} ({explain(error)}); allow pricing:GetProducts, or pass {option}") from error
    except (KeyError, ValueError) as error:
        raise ValueError(f"{failure}, since AWS's list has none in US dollars; pass {option}") from error
    if len(prices) != 1:
        raise ValueError(f"{failure}, since AWS's list has {len(prices) or 'no'} prices for it; pass {option}")
    return prices.pop()


class Prices:
    """Hourly prices: the user's file alone if there is one, or else AWS's list, which is asked once for each.

    Attributes:
        unknown: Why each price that was asked for and not found is unknown.
    """

    def __init__(self, session: Session, file: Path | None = None) -> None:
        self._session, self.file = session, file
        self._own = _read_prices(file) if file else {}
        self._found: dict[tuple[str, str], float | None] = {}
        self.unknown: list[str] = []

    @property
    def basis(self) -> str:
        if self.file:
            return f"Instances are at the prices in {self.file.name}."
        return (
            "Instances are at AWS's on-demand list prices. Under a Savings Plan, each cost and saving is an upper "
            "bound; --prices takes your own."
        )

    def hourly(self, instance_type: str, region: str) -> float | None:
        key = instance_type, "" if self.file else region
        if key not in self._found:
            try:
                self._found[key] = self._look_up(instance_type, region)
            except ValueError as error:
                self._found[key] = None
                self.unknown.append(str(error))
        return self._found[key]

    def monthly(self, instance_type: str, region: str) -> float | None:
        price = self.hourly(instance_type, region)
        return None if price is None else price * HOURS_A_MONTH

    def save(self, path: Path) -> None:
        """Write the prices that were used, in the form that is read."""
        found = sorted({(name, price) for (name, _), price in self._found.items() if price is not None})
        if self.unknown or len(dict(found)) < len(found):
            why = (
                self.unknown[0] if self.unknown else "a type's price differs between the regions, and a file holds one"
            )
            raise ValueError(f"{path} was not written: {why}")
        path.write_text(json.dumps(dict(found), indent=2) + "\n")

    def _look_up(self, instance_type: str, region: str) -> float:
        if self.file is None and instance_type == SERVERLESS:
            return _SERVERLESS_GB_HOUR_USD
        if self.file is None:
            return hourly_price(self._session, instance_type, region, "--prices")
        if instance_type not in self._own:
            raise ValueError(f"the price of {instance_type} is unknown; add it to {self.file.name}")
        return self._own[instance_type]


def _read_prices(path: Path) -> dict[str, float]:
    form = 'give US dollars an hour by instance type, such as {"ml.c5.xlarge": 0.204}'
    try:
        pairs = json.loads(path.read_bytes(), object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON ({error}); {form}") from None
    if not isinstance(pairs, tuple):
        raise ValueError(f"{path} does not hold a JSON object; {form}")
    prices: dict[str, float] = {}
    for name, price in pairs:
        if not ((name == SERVERLESS or instance_types.describe(name)) and is_finite(price) and price >= 0):
            raise ValueError(f"{path} has {name!r:.80}: {price!r:.80}; {form}")
        if prices.setdefault(name, price) != price:
            raise ValueError(f"{path} has two prices for {name}; keep one")
    return prices
