"""CDK constructs for SageMaker endpoints that scale themselves."""

from importlib import import_module
from typing import TYPE_CHECKING

from steadyserve.company.rules import CompanyRules
from steadyserve.controller import Controller, LimitShare, Load, SharedLimit, Workload
from steadyserve.endpoints.asynchronous import AsyncEndpoint
from steadyserve.endpoints.base import BaseEndpoint
from steadyserve.endpoints.capture import DataCapture
from steadyserve.endpoints.components.adapter import Adapter
from steadyserve.endpoints.components.endpoint import ComponentEndpoint
from steadyserve.endpoints.components.host import ComponentHost
from steadyserve.endpoints.components.inference_component import InferenceComponent
from steadyserve.endpoints.imported import ImportedComponent, ImportedEndpoint
from steadyserve.endpoints.metrics_config import MetricsConfig
from steadyserve.endpoints.realtime import Endpoint
from steadyserve.endpoints.rollback import Rollback
from steadyserve.endpoints.rollout import Rollout
from steadyserve.endpoints.scalable import ServingUnit
from steadyserve.endpoints.serverless import ServerlessEndpoint
from steadyserve.endpoints.variants import InstanceOptions, Routing, Shadow, Variant
from steadyserve.models.any_image import Model, PipelineModel, RegistryModel
from steadyserve.models.base import BaseModel
from steadyserve.models.containers import BaseContainer, Container
from steadyserve.models.frameworks.batching import Batching
from steadyserve.models.frameworks.huggingface import HuggingFaceModel
from steadyserve.models.frameworks.pytorch import PyTorchModel
from steadyserve.models.frameworks.sklearn import SklearnModel
from steadyserve.models.frameworks.tei import TeiModel
from steadyserve.models.frameworks.tensorflow import TensorFlowContainer, TensorFlowModel
from steadyserve.models.frameworks.vllm import VllmModel
from steadyserve.models.frameworks.xgboost import XGBoostModel
from steadyserve.models.images.catalog import AwsImage
from steadyserve.models.network import Network
from steadyserve.monitoring.monitoring import Monitoring
from steadyserve.monitoring.unit import WatchedUnit
from steadyserve.scaling.scaling import Scaling
from steadyserve.subject import ScalingSubject
from steadyserve_control.policy import Forecast, Hysteresis, LatencyGoal, Policy
from steadyserve_control.spec.kinds import Kind
from steadyserve_control.spec.minimums import ScheduledMinimum

if TYPE_CHECKING:
    from steadyserve.training import (
        Channel,
        Distribution,
        MetricGate,
        NewDataTrigger,
        Processing,
        ScheduleTrigger,
        TrainedModel,
        TrainingPipeline,
    )

__all__ = [
    "Adapter",
    "AsyncEndpoint",
    "AwsImage",
    "BaseContainer",
    "BaseEndpoint",
    "BaseModel",
    "Batching",
    "Channel",
    "CompanyRules",
    "ComponentEndpoint",
    "ComponentHost",
    "Container",
    "Controller",
    "DataCapture",
    "Distribution",
    "Endpoint",
    "Forecast",
    "HuggingFaceModel",
    "Hysteresis",
    "ImportedComponent",
    "ImportedEndpoint",
    "InferenceComponent",
    "InstanceOptions",
    "Kind",
    "LatencyGoal",
    "LimitShare",
    "Load",
    "MetricGate",
    "MetricsConfig",
    "Model",
    "Monitoring",
    "Network",
    "NewDataTrigger",
    "PipelineModel",
    "Policy",
    "Processing",
    "PyTorchModel",
    "RegistryModel",
    "Rollback",
    "Rollout",
    "Routing",
    "Scaling",
    "ScalingSubject",
    "ScheduleTrigger",
    "ScheduledMinimum",
    "ServerlessEndpoint",
    "ServingUnit",
    "Shadow",
    "SharedLimit",
    "SklearnModel",
    "TeiModel",
    "TensorFlowContainer",
    "TensorFlowModel",
    "TrainedModel",
    "TrainingPipeline",
    "Variant",
    "VllmModel",
    "WatchedUnit",
    "Workload",
    "XGBoostModel",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # The rest of __all__ is training, which loads large parts of the CDK. An app waits for it only if it uses it.
        if name in __all__:
            return getattr(import_module(f"{__name__}.training"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
