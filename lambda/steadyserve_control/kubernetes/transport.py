"""JSON over HTTP, for the API server and for Prometheus."""

import json
import ssl
from collections.abc import Mapping
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

_TIMEOUT_S = 15


class HttpError(Exception):
    """The server answered, with a status other than 2xx."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"HTTP {status}: {message}")
        self.status = status


class HttpServer:
    """Follows no redirect and uses no proxy, so its secrets go nowhere else.

    ``headers_folder`` is a mounted Secret, each of whose keys is a header.
    """

    def __init__(
        self,
        url: str,
        *,
        token_file: str = "",
        ca_file: str = "",
        headers: Mapping[str, str] = {},
        headers_folder: str = "",
    ) -> None:
        self._url, self._headers, self._headers_folder = urlsplit(url), headers, headers_folder
        self._token_file, self._ca_file = token_file, ca_file

    def request(self, method: str, path: str, body: str | None = None, content_type: str = "") -> Any:
        """Send one request, with no retry, and return the answer's JSON. Raise ``HttpError`` for a refusal."""
        headers = {"accept": "application/json", "user-agent": "steadyserve", **self._given_headers()}
        if content_type:
            headers["content-type"] = content_type
        connection = self._connect()
        try:
            connection.request(method, self._url.path.rstrip("/") + path, body and body.encode(), headers)
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        except OSError as error:
            raise ConnectionError(f"{self._url.netloc} does not answer: {error}") from error
        finally:
            connection.close()
        if response.status // 100 != 2:
            raise HttpError(response.status, _complaint(text) or response.reason)
        try:
            return json.loads(text)
        except ValueError:
            raise ValueError(f"{self._url.netloc} answers {text[:80]!r}, which is not JSON") from None

    def _given_headers(self) -> dict[str, str]:
        """The kubelet replaces secrets and certificates while the pod runs, so each request reads them anew."""
        given = list(self._headers.items())
        if self._headers_folder:  # The kubelet's own entries start with dots.
            given += [(file.name, _read_secret(file)) for file in Path(self._headers_folder).glob("[!.]*")]
        if self._token_file:
            given.append(("Authorization", f"Bearer {_read_secret(Path(self._token_file))}"))
        names = [name.lower() for name, _ in given]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the header {twice[0]} is given twice, by a Secret or by the chart; give it once")
        return {name.lower(): value for name, value in given}

    def _connect(self) -> HTTPConnection:
        if self._url.scheme == "http":
            return HTTPConnection(self._url.netloc, timeout=_TIMEOUT_S)
        context = ssl.create_default_context(cafile=self._ca_file or None)
        # Python 3.13 turns this on, and then rejects the CA of many an older cluster for lacking a key identifier.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return HTTPSConnection(self._url.netloc, timeout=_TIMEOUT_S, context=context)


def _read_secret(path: Path) -> str:
    """The library's own error for a bad header would quote the token, and errors go into Events."""
    token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError(f"{path} does not hold a token; give it as one line of UTF-8 text")
    return token


def _complaint(text: str) -> str:
    try:
        document = json.loads(text)
        return str(document.get("message") or document["error"])
    except (ValueError, AttributeError, KeyError):
        return text.strip()[:200]
