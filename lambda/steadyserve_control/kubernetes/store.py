"""The state in a ConfigMap, which by default has the Deployment's name."""

from http import HTTPStatus

from steadyserve_control.kubernetes.api import Api
from steadyserve_control.kubernetes.transport import HttpError
from steadyserve_control.loop.item import TEXT_FIELDS, Item
from steadyserve_control.loop.ports import StaleItemError
from steadyserve_control.spec.names import WorkloadKey
from steadyserve_control.spec.pod import PAUSE_ANNOTATION


class ConfigMapStore:
    """The chart creates the ConfigMap without data, so an apply has nothing in it to reset."""

    def __init__(self, api: Api, key: WorkloadKey, name: str = "") -> None:
        self._api, self._key = api, key
        self._path = f"configmaps/{name or key.name}"

    def scan(self) -> dict[str, Item]:
        found = self._api.get(self._path)
        metadata, data = found["metadata"], found.get("data", {})
        item = Item(
            str(self._key), {name: data[name] for name in TEXT_FIELDS if name in data}, metadata["resourceVersion"]
        )
        item.set_paused(metadata.get("annotations", {}).get(PAUSE_ANNOTATION, "false").lower() != "false")
        return {item.key: item}

    def put(self, item: Item, now: float) -> None:
        self._write(item, {name: item.fields.get(name) for name in TEXT_FIELDS})

    def delete(self, item: Item) -> None:
        self._write(item, dict.fromkeys(TEXT_FIELDS))

    def _write(self, item: Item, data: dict[str, str | None]) -> None:
        try:
            item.revision = self._api.patch(self._path, item.revision, {"data": data})["metadata"]["resourceVersion"]
        except HttpError as error:
            if error.status == HTTPStatus.CONFLICT:
                raise StaleItemError(item.key) from error
            raise
