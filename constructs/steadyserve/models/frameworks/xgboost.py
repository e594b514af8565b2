"""XGBoost, on AWS's sagemaker-xgboost image."""

from steadyserve.checks import warn
from steadyserve.models.artifacts.upload import LocalModel
from steadyserve.models.frameworks.framework import Variables, Version, on_toolkit
from steadyserve.models.frameworks.model import FrameworkModel

_PICKLE = b"\x80"
# A dump of the trees, a zip, and what joblib compresses.
_OTHER_STARTS = (b"[", b"booster[", b"PK\x03\x04", b"x\x01", b"x^", b"x\x9c", b"x\xda")
_SAVE = "write one with booster.save_model('model.json'), or give entry_point, a script with a model_fn"
_UBJSON = b"{L\0\0"
_FIRST_WITH_UBJSON, _FIRST_WITHOUT_OLD_FORMATS = (1, 6), (3, 1)


def _check_boosters(model: LocalModel, variables: Variables, version: Version | None) -> None:
    """The image loads every file at the top as a booster, and combines their answers."""
    names = model.at_root()
    if not names:
        raise model.lacks("booster", _SAVE, "")
    for name in names:
        start = model.files[name].start
        if start.startswith(_PICKLE):  # A pickle names its class first. The scikit-learn wrappers are no boosters.
            loadable = b"xgboost.core" in start
            is_old = _UBJSON not in start and (b"handle" in start or b"feature_names" in start)
        else:  # The oldest format may have no mark.
            is_other = start.startswith(_OTHER_STARTS) or name.endswith((".md", ".txt", ".csv", ".py"))
            is_old = b"learner" not in start
            loadable = not is_old or start.startswith(b"binf") or (len(names) == 1 and bool(start) and not is_other)
        if not loadable:
            raise ValueError(
                f"{model.source} holds {name!r}, which is no booster, and the image loads every file at the top "
                f"as one; move it to a subfolder, {_SAVE}"
            )
        _warn_of_format(model, name, version or _FIRST_WITHOUT_OLD_FORMATS, is_old=is_old)
    if len(names) > 1 and "SAGEMAKER_INFERENCE_ENSEMBLE" not in variables:
        message = f"The image serves {', '.join(names)} as one ensemble, and combines their answers"
        warn(model.scope, "ensemble", message)


def _warn_of_format(model: LocalModel, name: str, version: Version, *, is_old: bool) -> None:
    if is_old and version >= _FIRST_WITHOUT_OLD_FORMATS:
        warn(
            model.scope,
            "oldBoosterFormat",
            f"{model.source} holds {name!r}, which seems to be in the old binary format, or a pickle from before "
            f"1.6. XGBoost reads those only up to 3.0; for a later image, {_SAVE}.",
        )
    elif _UBJSON in model.files[name].start and version < _FIRST_WITH_UBJSON:
        message = f"{model.source} holds {name!r}, which XGBoost reads only from 1.6 on; use a later image."
        warn(model.scope, "newBoosterFormat", message)


class XGBoostModel(FrameworkModel):
    """A booster from `save_model`, such as with `framework_version="3.2-0"`. Handlers must define `model_fn`."""

    _framework = on_toolkit(
        images="xgboost",
        server="sagemaker-xgboost",
        check_loadable=_check_boosters,
        single_file=True,
        needs_model_fn=True,
        downloads_code=True,
        size_limits=("MAX_CONTENT_LENGTH",),
    )
