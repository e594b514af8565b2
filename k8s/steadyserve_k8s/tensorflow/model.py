"""One served model."""

import os
from collections.abc import Mapping

from steadyserve_control.spec.model_servers import TENSORFLOW
from steadyserve_k8s import checks
from steadyserve_k8s.tensorflow.sources import parse_source
from steadyserve_k8s.tensorflow.versions import MAX_VERSION, Versions

_WORD = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
_WORD_FIX = "use letters, digits, '_', '-' and '.', starting with neither of the last two"


class Model:
    """A model, for a server that holds several.

    Args:
        name: What clients call it, exactly as given.
        path: The folder that holds the numbered versions: ``gs://BUCKET/FOLDER``, ``s3://BUCKET/FOLDER``,
            ``pvc://CLAIM/FOLDER``, ``image:///FOLDER``, or a small local folder, which goes into a ConfigMap.
        versions: By default the labelled versions, or without labels the latest.
        version_labels: Names for versions, such as ``{"stable": 7, "canary": 8}``.
        ready_file: For S3, a file that your upload writes last in each version folder, such as ``_SUCCESS``.
            A version is not copied until it is there.
    """

    def __init__(
        self,
        name: str,
        path: str | os.PathLike[str],
        *,
        versions: Versions | None = None,
        version_labels: Mapping[str, int] | None = None,
        ready_file: str | None = None,
    ) -> None:
        self.name = checks.matching("model_name", name, _WORD, _WORD_FIX)
        self.source = parse_source(path)
        self.version_labels = {
            checks.matching("a key of version_labels", label, _WORD, _WORD_FIX): checks.whole_number(
                f"version_labels[{label!r}]", number, minimum=0, maximum=MAX_VERSION
            )
            for label, number in (version_labels or {}).items()
        }
        self.versions = _versions_covering(self.version_labels, versions)
        self.ready_file = ready_file
        if ready_file is not None:
            checks.matching("ready_file", ready_file, r"[A-Za-z0-9_.-]+", "give a file name such as '_SUCCESS'")
            if self.source.scheme != "s3":
                raise ValueError(
                    f"ready_file ({ready_file!r}) works only with an s3:// model_path, since the server reads "
                    "other places by itself; remove it, and publish each version by renaming its folder"
                )

    @property
    def probe_paths(self) -> list[str]:
        """The pages that answer 200 only once the model can serve."""
        names = [f"{self.name}/versions/{number}" for number in self.versions.pinned] or [self.name]
        return [TENSORFLOW.ready_path.format(model=name) for name in names]


def _versions_covering(labels: Mapping[str, int], versions: Versions | None) -> Versions:
    if versions is None:
        return Versions.specific(*labels.values()) if labels else Versions.latest()
    if not isinstance(versions, Versions):
        raise ValueError(f"versions ({versions!r}) is not a policy; pass Versions.latest(), .all() or .specific(7, 8)")
    for label, number in labels.items():
        if number not in versions.pinned:
            raise ValueError(
                f"version_labels[{label!r}] ({number}) could point at a version that is not loaded; "
                f"leave out versions, or include {number} in Versions.specific(...)"
            )
    return versions
