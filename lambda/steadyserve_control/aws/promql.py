"""CloudWatch's PromQL endpoint, for which boto3 has no method."""

from __future__ import annotations

import json
import time
from typing import TYPE_CHECKING, Any

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.httpsession import URLLib3Session
from botocore.utils import get_environ_proxies

if TYPE_CHECKING:
    from boto3 import Session

QUERIES_AT_ONCE = 6
"""An account may run 30."""
_MAY_PASS = (429, 500, 502, 503, 504)
_PAUSE_S = 0.5


class SignedQueries:
    """``url`` is that of the session's CloudWatch client, which knows each partition's host."""

    def __init__(self, session: Session, url: str) -> None:
        self._credentials, self._region, self._url = session.get_credentials(), session.region_name, url.rstrip("/")
        self._http = URLLib3Session(timeout=10, proxies=get_environ_proxies(url))

    def request(self, method: str, path: str, body: str, content_type: str) -> Any:
        answer = self._send(method, path, body, content_type)
        if answer.status_code in _MAY_PASS:
            time.sleep(_PAUSE_S)
            answer = self._send(method, path, body, content_type)
        if answer.status_code != 200:
            raise ValueError(f"CloudWatch refuses a PromQL query with HTTP {answer.status_code}: {answer.text[:300]}")
        return json.loads(answer.content)

    def _send(self, method: str, path: str, body: str, content_type: str) -> Any:
        assert self._credentials
        request = AWSRequest(method, self._url + path, {"Content-Type": content_type}, body.encode())
        SigV4Auth(self._credentials.get_frozen_credentials(), "monitoring", self._region).add_auth(request)
        return self._http.send(request.prepare())
