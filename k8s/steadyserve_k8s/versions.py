"""Where earlier releases had ``Versions``."""

from steadyserve_k8s.tensorflow.versions import Versions as Versions
