"""Runs the commands of a generated pod as local processes, with its volumes as folders."""

import base64
import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

from tests.support.environment import OFFLINE
from tests.support.files import write_files

WHOLE_VERSION = {
    "saved_model.pb": b"graph with a VarHandleOp",
    "variables/variables.index": b"index",
    "variables/variables.data-00000-of-00001": b"weights",
}


def eventually(check, seconds=120):
    """Return the first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"not true within {seconds} s"
        time.sleep(0.05)
    return result


def expanded(value, env):
    """What the kubelet makes of `$$` and `$(NAME)`."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda found: "$" if found[0] == "$$" else env.get(found[1], found[0]), value)


class LocalPod:
    """`path` is its containers' PATH, `shell` stands in for /bin/sh, and `image` places the image's files.

    `fields` holds what the pod may ask about itself, such as `metadata.name`.
    """

    def __init__(self, manifests, folder, *, secrets=None, path=os.defpath, shell="/bin/sh", image=None, fields=None):
        self.image, self.fields = image or {}, fields
        self.manifests, self.folder, self.secrets, self.path, self.shell = manifests, folder, secrets, path, shell
        for volume in manifests.pod["volumes"]:
            (folder / volume["name"]).mkdir(parents=True)
            write_files(folder / volume["name"], self._content(volume))

    def local(self, path, container="server"):
        """Where a path in a container is on this machine."""
        for mount in self.manifests.containers[container]["volumeMounts"]:
            if f"{path}/".startswith(f"{mount['mountPath']}/"):
                return self.folder / mount["name"] / path.removeprefix(mount["mountPath"]).lstrip("/")
        return self.image.get(path, path)

    @property
    def base_paths(self):
        """The folders that the server is told to watch."""
        found = re.findall(r'base_path: "(.*)"', self.manifests.files["models.config"])
        return [self.local(re.sub(r"\\(.)", r"\1", path)) for path in found]

    def log(self, container):
        return (self.folder / f"{container}.log").read_text()

    @contextmanager
    def running(self, name, **more_env):
        container = self.manifests.containers[name]
        env = {**OFFLINE, "PATH": self.path}
        for source in container.get("envFrom", []):
            env |= self.secrets[source["secretRef"]["name"]]
        for variable in container["env"]:
            if secret := variable.get("valueFrom", {}).get("secretKeyRef"):
                env[variable["name"]] = self.secrets[secret["name"]][secret["key"]]
            elif "valueFrom" in variable:
                env[variable["name"]] = self.fields[variable["valueFrom"]["fieldRef"]["fieldPath"]]
            else:
                paths = expanded(variable.get("value", ""), env).split(":")
                env[variable["name"]] = ":".join(str(self.local(path, name)) for path in paths)
        program, *arguments = (
            self.local(expanded(word, env), name) for word in container["command"] + container["args"]
        )
        program = self.shell if program == "/bin/sh" else program
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                [program, *arguments],
                env=env | more_env,
                cwd=self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def run(self, name):
        with self.running(name) as process:
            return process.wait(timeout=180)

    def _content(self, volume):
        if "projected" in volume:
            sources = [source["secret"] for source in volume["projected"]["sources"]]
            return {
                item["path"]: self.secrets[one["name"]][item["key"]].encode()
                for one in sources
                for item in one["items"]
            }
        if "secret" in volume:
            secret = self.secrets[volume["secret"]["secretName"]]
            items = volume["secret"].get("items") or [{"key": key, "path": key} for key in secret]
            return {item["path"]: secret[item["key"]].encode() for item in items}
        if "configMap" not in volume:
            return {}
        config_map = self.manifests.config_map(volume["configMap"]["name"])
        data = {key: text.encode() for key, text in config_map.get("data", {}).items()}
        data |= {key: base64.b64decode(text) for key, text in config_map.get("binaryData", {}).items()}
        items = volume["configMap"].get("items")
        return {item["path"]: data[item["key"]] for item in items} if items else data
