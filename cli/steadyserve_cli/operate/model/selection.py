"""Which variants and components a command is about."""

from steadyserve_cli.operate.model.parts import Endpoint, Part
from steadyserve_control.spec.kinds import Kind


def named_or_all(endpoint: Endpoint, variant: str | None, component: str | None) -> list[Part]:
    if variant is not None and component is not None:
        raise ValueError("both a variant and a component are given; choose one")
    if variant is None and component is None:
        return endpoint.parts
    noun, name = ("variant", variant) if component is None else ("component", component)
    found = [part for part in endpoint.parts if (part.noun, part.name) == (noun, name)]
    if not found:
        raise ValueError(f"{endpoint.name} has no {noun} {name!r}; choose from {_choices(endpoint.parts)}")
    return found


def named_or_only(endpoint: Endpoint, variant: str | None, component: str | None, candidates: list[Part]) -> Part:
    """Return the part that is named, or else the one candidate. It never guesses between several."""
    if variant is not None or component is not None:
        return named_or_all(endpoint, variant, component)[0]
    if not candidates:
        raise ValueError(f"{endpoint.name} serves no model yet; `steadyserve status {endpoint.name}` shows its state")
    if len(candidates) > 1:
        raise ValueError(f"{endpoint.name} serves several models; choose from {_choices(candidates)}")
    return candidates[0]


def serving(parts: list[Part]) -> list[Part]:
    """Return the parts whose count decides how many requests are answered."""
    return [part for part in parts if part.kind not in (Kind.HOST, Kind.ADAPTER) and not part.shadow]


def _choices(parts: list[Part]) -> str:
    return ", ".join(f"--{part.noun} {part.name}" for part in parts)
