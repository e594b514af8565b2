"""What the files of a language model tell: its architecture, its quantization, and the size of its weights."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from steadyserve_control.spec.language.architecture import Architecture
from steadyserve_control.spec.language.options import Options
from steadyserve_control.spec.language.quantization import Quantization
from steadyserve_control.spec.model_files import FileFacts, Files, is_read_whole, json_in, section, size_in
from steadyserve_control.spec.weights import CONFIG, MISTRAL_CONFIG, MISTRAL_WEIGHTS, Weights

# Files with fewer bytes than this for each parameter only stand for the weights, as Git LFS pointers do.
_LEAST_BYTES_PER_PARAMETER = 1 / 64


@dataclass(frozen=True)
class Checkpoint:
    """`weight_bytes` is the size on disk of the weights that vLLM loads, or 0 if it is not known."""

    architecture: Architecture
    quantization: Quantization | None = None
    weight_bytes: int = 0

    @staticmethod
    def of(source: str, files: Files, options: Options) -> Checkpoint | None:
        """Return `None` if there is no configuration. `source` starts an error's sentence."""
        config = json_in(source, files, CONFIG if CONFIG in files else MISTRAL_CONFIG)
        if config is None:
            return None
        architecture = Architecture(config)
        quantized = (
            section(config, "quantization_config", "compression_config")
            or section(section(config, "text_config"), "quantization_config")
            or json_in(source, files, "hf_quant_config.json")
        )
        weights = Weights.of(source, files, mistrals=loads_mistrals_format(files, options))
        sizes = (0 if weights.fault else weights.size, size_in(weights.metadata, "total_size"))
        least = max(architecture.parameters * _LEAST_BYTES_PER_PARAMETER, 2**20)
        weight_bytes = next((size for size in sizes if size >= least), 0)
        return Checkpoint(architecture, Quantization(quantized) if quantized else None, weight_bytes)


def loads_mistrals_format(files: Files, options: Options) -> bool:
    """Mistral publishes its models in its own format beside Transformers', and vLLM prefers that."""
    has_it = any(name.startswith(MISTRAL_WEIGHTS) and name.endswith(".safetensors") for name in files)
    return has_it and options.get("load_format", "auto") in ("auto", "mistral")


def files_at(argument: str, given: str | PathLike[str]) -> Files:
    """A local copy of a `config.json`. Under that name it is taken to lie among the model's other files."""
    path = Path(given).expanduser()
    path = path / CONFIG if path.is_dir() else path
    if not path.is_file():
        raise ValueError(
            f"{argument} is {str(given)!r}, which does not exist; give a local copy of the model's {CONFIG} "
            f"(a relative path starts at {Path.cwd()})"
        )
    beside = {each.name: each for each in path.parent.iterdir() if each.is_file()} if path.name == CONFIG else {}
    files = {}
    for name, each in {**beside, CONFIG: path}.items():
        size = each.stat().st_size
        files[name] = FileFacts(size, each.read_bytes() if is_read_whole(name, size) else b"")
    if json_in(f"{argument} {str(given)!r}", files, CONFIG) is None:
        raise ValueError(f"{argument} is {str(given)!r}, which is too large; give the model's {CONFIG}")
    return files
