"""Runs moto on a loopback port, with what a real `cdk deploy` of our stacks needs and stock moto lacks."""

import sys
import threading
from enum import Enum

import botocore.session
from moto.applicationautoscaling import models as scaling_models
from moto.applicationautoscaling import responses as scaling_responses
from moto.sagemaker.models import FakeEndpointConfig, SageMakerModelBackend
from moto.server import ThreadedMotoServer

from tests.support.moto import change_sets, stacks


def accept_todays_sagemaker():
    """moto's lists of instance types and scalable dimensions are years old, and it knows no components."""
    scaling = botocore.session.get_session().get_service_model("application-autoscaling")
    dimensions = Enum("Dimensions", {name: name for name in scaling.shape_for("ScalableDimension").enum})
    scaling_models.ScalableDimensionValueSet = scaling_responses.ScalableDimensionValueSet = dimensions
    FakeEndpointConfig.validate_production_variants = lambda self, variants: None
    check_models = SageMakerModelBackend.validate_production_variants
    SageMakerModelBackend.validate_production_variants = lambda self, variants: check_models(
        self, [variant for variant in variants if "ModelName" in variant]
    )


accept_todays_sagemaker()
stacks.install()
change_sets.install()
ThreadedMotoServer("127.0.0.1", int(sys.argv[1]), verbose=False).start()
threading.Event().wait()
