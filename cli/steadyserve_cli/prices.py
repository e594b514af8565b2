"""What a SageMaker instance costs, from AWS's price list."""

import json

from boto3 import Session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from steadyserve_cli.errors import explain

# The list covers every region, but only a few serve it.
_LIST_REGION = "us-east-1"
_BRIEF = Config(connect_timeout=5, read_timeout=10, retries={"total_max_attempts": 2})


def hourly_price(session: Session, instance_type: str, region: str) -> float:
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
        raise ValueError(f"{failure} ({explain(error)}); allow pricing:GetProducts, or pass --price") from error
    except (KeyError, ValueError) as error:
        raise ValueError(f"{failure}, since AWS's list has none in US dollars; pass --price") from error
    if len(prices) != 1:
        raise ValueError(f"{failure}, since AWS's list has {len(prices) or 'no'} prices for it; pass --price")
    return prices.pop()
