"""scikit-learn, on AWS's sagemaker-scikit-learn image."""

from steadyserve.models.frameworks.framework import on_toolkit
from steadyserve.models.frameworks.model import FrameworkModel


class SklearnModel(FrameworkModel):
    """An estimator, such as with `framework_version="1.9-0"`. It needs a script whose `model_fn` loads it."""

    _framework = on_toolkit(
        images="sklearn",
        server="sagemaker-scikit-learn",
        single_file=True,
        needs_model_fn=True,
        needs_handlers=True,
        downloads_code=True,
    )
