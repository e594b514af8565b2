"""The images of a TensorFlow Serving pod, and the scripts that run in them."""

from dataclasses import dataclass
from importlib.resources import files

CPU_IMAGE = "tensorflow/serving:2.20.0"
GPU_IMAGE = "tensorflow/serving:2.19.1-gpu"
S3_IMAGE = "public.ecr.aws/aws-cli/aws-cli:2.36.40"
# Not Google's own CLI image: its tags are deleted after a year, and no new pod would start.
GCS_IMAGE = "rclone/rclone:1.72.1"


@dataclass(frozen=True)
class Images:
    server: str
    s3: str
    gcs: str


def script(name: str) -> str:
    return files(__package__).joinpath("scripts", name).read_text(encoding="utf-8")
