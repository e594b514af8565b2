"""PyTorch, on AWS's pytorch-inference image, which runs TorchServe."""

from steadyserve.models.artifacts.upload import LocalModel
from steadyserve.models.frameworks.framework import Variables, Version, on_toolkit
from steadyserve.models.frameworks.model import FrameworkModel

_SAVE = "write one with torch.jit.script(model).save('model.pt'), or give entry_point, a script with a model_fn"


def _check_torchscript(model: LocalModel, variables: Variables, version: Version | None) -> None:
    names = ["model.pt"] if "model.pt" in model.files else model.at_root(".pt", ".pth")
    if not names:
        raise model.lacks(".pt or .pth file", _SAVE, ".pt", ".pth")
    if len(names) > 1:
        raise ValueError(f"{model.source} holds {', '.join(names)}, and the image loads one; name that one model.pt")
    start = model.files[names[0]].start
    # torch.save writes a pickle, or a zip that starts with one. Only TorchScript's classes are in __torch__.
    if not start or start.startswith(b"\x80") or (b"/data.pkl" in start and b"__torch__" not in start):
        raise ValueError(f"{model.source} holds {names[0]!r}, which is not TorchScript; {_SAVE}")


class PyTorchModel(FrameworkModel):
    """One TorchScript file, or any weights with a `model_fn` that loads them; such as `framework_version="2.6"`."""

    _framework = on_toolkit(
        images="pytorch",
        server="pytorch-inference",
        check_loadable=_check_torchscript,
        single_file=True,
        size_limits=("TS_MAX_REQUEST_SIZE", "TS_MAX_RESPONSE_SIZE"),
    )
