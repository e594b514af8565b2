"""Where things are, and the variables that keep every test away from AWS."""

import os
import random
import socket
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Each test process has an order of its own, and uses no port twice. The Multi Model Server refuses any above 32767.
_PORTS = iter(random.SystemRandom().sample(range(10_000, 32_768), 5_000))

OFFLINE = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "CDK_DISABLE_CLI_TELEMETRY": "true",
    "CDK_DISABLE_VERSION_CHECK": "true",
    "JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION": "20",
}


def tool_python(name):
    """The Python of the environment that `make integration` builds from requirements/<name>.txt."""
    python = ROOT / ".tools" / name / "bin" / "python"
    assert python.exists(), f"{python} is missing: run `make .tools/{name}/.installed`"
    return python


def free_port():
    """One that stays free until a slow server binds it, since the kernel gives other sockets only higher ones."""
    for port in _PORTS:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("every port has been used")
