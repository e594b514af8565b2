"""Installs the programs that these tests run into .tools/, unless they are there."""

import fcntl
import shutil
import subprocess
import tempfile
from pathlib import Path

from steadyserve_k8s.tensorflow.images import CPU_IMAGE, GCS_IMAGE, S3_IMAGE
from tests.support.environment import ROOT, tool_python

TOOLS = (ROOT / ".tools").resolve()


def control_plane():
    return from_conda_forge("kubernetes", "kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16")


def storage_clients():
    """`aws` and `rclone`, from the same release series as the default images."""
    return from_conda_forge(
        "storage-clients", f"awscli={tag_of(S3_IMAGE).rpartition('.')[0]}.*", f"rclone={tag_of(GCS_IMAGE)}"
    )


def promtool():
    # conda-forge's prometheus lacks it. Debian has it in `prometheus` up to bookworm, and then in its own package.
    return from_debian("promtool", "promtool", "prometheus")


def prometheus():
    return from_debian("prometheus", "prometheus")


def kustomize():
    return from_conda_forge("kustomize", "kustomize=5.8.1") / "kustomize"


def llama_server():
    return from_conda_forge("llama-cpp", "llama.cpp=9222=cpu*") / "llama-server"


def small_language_model():
    """A folder with the model as the Hugging Face Hub has it, and as `model.gguf`."""
    model, python = "HuggingFaceTB/SmolLM2-135M-Instruct", tool_python("gguf")

    def install(folder):
        # Given several files, the client first lists the repository, which not every mirror of the Hub can do.
        for file in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
            run(python.with_name("hf"), "download", model, file, "--local-dir", folder)
        run(python, Path(__file__).with_name("to_gguf.py"), folder)

    return installed("small-language-model", [model], install)


def busybox():
    return from_debian("busybox", "busybox-static")


def serving_protos():
    """A folder with TensorFlow Serving's protos. Their package asks for all of TensorFlow, so no list can hold it."""
    package = f"tensorflow-serving-api=={tag_of(CPU_IMAGE)}"

    def install(folder):
        run(tool_python("tensorflow"), "-m", "pip", "install", "--no-deps", "--target", folder, package)

    return installed("serving-protos", [package], install)


def tag_of(image):
    return image.rpartition(":")[2]


def from_conda_forge(name, *packages):
    def install(folder):
        assert shutil.which("micromamba"), (
            f"micromamba is needed to install {', '.join(packages)}; put it on PATH (mamba.readthedocs.io)"
        )
        run("micromamba", "create", "--yes", "--prefix", folder, "--override-channels", "-c", "conda-forge", *packages)

    return installed(name, packages, install) / "bin"


def from_debian(program, *packages):
    """Unpack the first of `packages` that apt knows. This needs no root, and changes nothing outside .tools/."""
    if on_path := shutil.which(program):
        return Path(on_path)

    def install(folder):
        assert shutil.which("apt-get"), f"{program} is needed, and there is no apt-get to fetch it with; put it on PATH"
        with tempfile.TemporaryDirectory() as scratch:
            options = ["-o", f"Dir::State::Lists={scratch}", "-o", f"Dir::Cache={scratch}"]
            run("apt-get", *options, "update")
            known = [name for name in packages if run("apt-cache", *options, "search", "--names-only", f"^{name}$")]
            assert known, f"apt knows none of {packages}; put {program} on PATH"
            run("apt-get", *options, "download", known[0], cwd=scratch)
            run("dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), folder)

    return next(installed(program, packages, install).glob(f"**/bin/{program}"))


def installed(name, packages, install):
    folder = TOOLS / name
    stamp = folder / ".installed"
    TOOLS.mkdir(exist_ok=True)
    # Test files may run in several processes. One lock serves all programs, since they share micromamba's cache.
    with (TOOLS / "programs.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != " ".join(packages):
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            stamp.write_text(" ".join(packages))
    return folder


def run(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}"
    return result.stdout
