"""Checks on what users pass in. Each names the argument, the value and the fix."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from steadyserve_control.spec.checks import Timespan, as_seconds, check_count, check_number, is_token

# Control characters, and the separators that YAML readers fold into a space.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
# cdk8s writes these without quotes, and kubectl or other YAML readers then take them for something else.
_MISREAD_BY_YAML = re.compile(
    r"""
      = | <<
    | [-+]? (0[oOXB][0-9a-fA-F_]+ | 0b[-+][01_]+ | 0_+[oOxXbB][-+]?[0-9a-fA-F_]+)   # numbers in other bases
    | [-+]_[0-9a-fA-FoOxX_.+-]+ | (?=.*_)[-+]?[0-9.][0-9_.]*[eE][-+_0-9]+           # Go drops a number's underscores
    | \s*\n\s* | (?=.*\n)[ \n]*\t.*                                                 # blocks with no clear indentation
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_DNS_SUBDOMAIN = rf"(?=.{{1,253}}$){_DNS_LABEL}(\.{_DNS_LABEL})*"
_LABEL_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_METADATA_KEY = rf"({_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_LABEL_WORD}"
_OWN_HEADERS = ("Accept-Encoding", "Content-Length", "Content-Type", "Transfer-Encoding")
_INT32_MAX = 2**31 - 1


def text(argument: str, value: object) -> str:
    """Any string that reaches the cluster unchanged."""
    if not isinstance(value, str):
        raise ValueError(f"{argument} ({value!r}) is not a string; pass {str(value)!r}")
    if _UNPRINTABLE.search(value):
        raise ValueError(f"{argument} ({value!r}) holds a control character; remove it")
    if _MISREAD_BY_YAML.fullmatch(value):
        raise ValueError(
            f"{argument} ({value!r}) would not stay text in the YAML that cdk8s writes; spell it otherwise"
        )
    return value


def matching(argument: str, value: object, pattern: str, fix: str) -> str:
    checked = text(argument, value)
    if not is_token(checked) and not re.fullmatch(pattern, checked):
        raise ValueError(f"{argument} ({value!r}) is not valid; {fix}")
    return checked


def dns_label(argument: str, value: object) -> str:
    return matching(
        argument, value, _DNS_LABEL, "use at most 63 of a-z, 0-9 and '-', with a letter or digit at each end"
    )


def dns_name(argument: str, value: object) -> str:
    return matching(
        argument, value, _DNS_SUBDOMAIN, "use at most 253 of a-z, 0-9, '-' and '.', with a letter or digit at each end"
    )


def host(argument: str, value: object) -> str:
    fix = "give a lower-case host name such as models.example.com, with no scheme, port or path"
    return matching(argument, value, rf"(?![0-9.]+$)(\*\.)?{_DNS_SUBDOMAIN}", fix)


def url(argument: str, value: object) -> str:
    return matching(argument, value, r"https?://[^\s/]+(/\S*)?", "give an address that starts with http:// or https://")


def image(argument: str, value: object) -> str:
    return matching(argument, value, r"[A-Za-z0-9][A-Za-z0-9_.:/@-]*", "give an image such as registry/name:tag")


def annotations(argument: str, values: Mapping[str, str] | None) -> dict[str, str]:
    fix = "use an optional 'domain/' and then at most 63 letters, digits, '-', '_' and '.'"
    return {
        matching(f"a key of {argument}", key, _METADATA_KEY, fix): text(f"{argument}[{key!r}]", value)
        for key, value in (values or {}).items()
    }


def labels(argument: str, values: Mapping[str, str] | None) -> dict[str, str]:
    fix = "use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
    return {
        key: matching(f"{argument}[{key!r}]", value, f"({_LABEL_WORD})?", fix)
        for key, value in annotations(argument, values).items()
    }


def listed(argument: str, values: Sequence[str]) -> list[str]:
    """A bare string is a sequence too, and would be taken letter by letter."""
    if isinstance(values, str):
        raise ValueError(f"{argument} ({values!r}) is not a list; pass [{values!r}]")
    return list(values)


def whole_number(argument: str, value: Any, *, minimum: int, maximum: int = _INT32_MAX) -> int:
    # The limit of the field's type would only clutter the message for a value that is too low.
    check_count(argument, known(argument, value), at_least=minimum)
    check_count(argument, value, at_least=minimum, at_most=maximum)
    return int(value)


def whole_seconds(argument: str, value: float | Timespan, *, minimum: int, maximum: int = _INT32_MAX) -> int:
    return whole_number(argument, as_seconds(value), minimum=minimum, maximum=maximum)


def positive_number(argument: str, value: float) -> float:
    check_number(argument, known(argument, value), above=0)
    return value


def known(argument: str, value: float) -> float:
    """A chart calculates with its numbers, and writes them into text."""
    if is_token(value):
        raise ValueError(f"{argument} is a CDK token, which has no value until deployment; give a plain number")
    return value


def plain_headers(argument: str, values: Mapping[str, str] | None, secret_fix: str) -> dict[str, str]:
    """HTTP headers that may stand in a manifest. No error quotes a value, in case it is a secret."""
    if not isinstance(values, Mapping | None):
        raise ValueError(f"{argument} is not a mapping; pass one such as {{'X-Scope-OrgID': 'team'}}")
    headers = dict(values or {})
    for name, value in headers.items():
        matching(f"a key of {argument}", name, r"[A-Za-z0-9][A-Za-z0-9_-]*", "use letters, digits, '-' and '_'")
        if re.search("auth|cookie|token|secret|passw|credential|key", name, re.IGNORECASE):
            raise ValueError(f"{argument}[{name!r}] looks like a secret, which a manifest would show; {secret_fix}")
        if [each.lower() for each in (*headers, *_OWN_HEADERS)].count(name.lower()) > 1:
            raise ValueError(f"{argument}[{name!r}] is given twice, or is set by the request itself; remove it")
        if not isinstance(value, str) or not re.fullmatch("[!-~]([ -~]*[!-~])?", value):
            raise ValueError(
                f"{argument}[{name!r}] is not valid; give ASCII text on one line, with no space at its ends"
            )
    return headers
