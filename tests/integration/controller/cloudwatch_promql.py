"""A stand-in for CloudWatch's PromQL endpoint: a check of the signature, in front of a real Prometheus."""

import hashlib
import hmac
import json
import math
import re
import struct
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from urllib.parse import parse_qsl

import urllib3

FLAGS = ["--enable-feature=native-histograms", "--web.enable-remote-write-receiver"]
KEY, SECRET, TOKEN, REGION = "AKIDEXAMPLE", "made-up", "session-token", "eu-west-1"
_SCHEMA = 3


def is_signed(path, headers, body):
    """Signature Version 4 from its specification, so that botocore is not its own judge."""
    scope = f"{headers.get('X-Amz-Date', '')[:8]}/{REGION}/monitoring/aws4_request"
    form = rf"AWS4-HMAC-SHA256 Credential={KEY}/{scope}, SignedHeaders=(\S+), Signature=(\w+)"
    if not (given := re.fullmatch(form, headers.get("Authorization", ""))):
        return False
    names = given[1].split(";")
    lines = ["POST", path, "", *(f"{name}:{headers[name]}" for name in names), "", given[1]]
    request = "\n".join([*lines, hashlib.sha256(body).hexdigest()])
    text = "\n".join(["AWS4-HMAC-SHA256", headers["X-Amz-Date"], scope, hashlib.sha256(request.encode()).hexdigest()])
    key = f"AWS4{SECRET}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == given[2] and "host" in names and headers["X-Amz-Security-Token"] == TOKEN


def without_quoted_labels(query):
    """Debian's Prometheus is older than quoted label names, so here they are stored with underscores."""
    assert "__name__=~" not in query, "CloudWatch refuses that"
    return re.sub(r'"(aws\.sagemaker\.[\w.]+|@resource\.[\w.]+)"', lambda found: re.sub(r"\W", "_", found[1]), query)


@contextmanager
def serving_promql(prometheus):
    """Yield a server with a `url`, the `queries` that it got, and a `spoil(status, answer)` to replace."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status, answer = 403, {"message": "The request signature we calculated does not match"}
            if is_signed(self.path, self.headers, body):
                form = dict(parse_qsl(body.decode()))
                server.queries.append(form["query"])
                form["query"] = without_quoted_labels(form["query"])
                real = urllib3.request("POST", prometheus + self.path, fields=form)
                status, answer = server.spoil(real.status, real.json())
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.queries, server.spoil = f"http://127.0.0.1:{server.server_port}", [], lambda *same: same
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def scraped(engine, time, labels, *, native, spell=str):
    """Return one scrape in Prometheus's remote-write format, the only way in for a past with native histograms."""
    stamp, found = int(time * 1000), []
    for line in spell(engine.page(histograms=not native)).splitlines():
        series, _, value = line.rpartition(" ")
        own = dict(re.findall(r'(\w+)="(.*?)"', series))
        found.append((series.partition("{")[0], own, _field(2, _field(1, float(value)) + _field(2, stamp))))
    for name, times in engine.times.items() if native else ():
        buckets = Counter()
        for seconds, count in times.items():
            buckets[math.ceil(math.log2(seconds) * 2**_SCHEMA)] += count
        fields = [(1, times.total()), (3, float(sum(s * n for s, n in times.items()))), (4, _signed(_SCHEMA))]
        if buckets:
            counts = [buckets[index] for index in range(min(buckets), max(buckets) + 1)]
            fields.append((11, _field(1, _signed(min(buckets))) + _field(2, len(counts))))
            fields += [(12, _signed(after - before)) for before, after in pairwise([0, *counts])]
        found.append((spell(engine.names[name]), {}, _field(4, _message([*fields, (6, 0), (15, stamp)]))))
    return b"".join(_field(1, _labels({"__name__": name, **own, **labels}) + point) for name, own, point in found)


def write(prometheus, data):
    # Snappy allows a block that is one literal, with its length in four bytes.
    block = _varint(len(data)) + b"\xfc" + struct.pack("<I", len(data) - 1) + data
    answer = urllib3.request("POST", f"{prometheus}/api/v1/write", body=block)
    assert answer.status == 204, answer.data


def _labels(labels):
    return _message((1, _field(1, name.encode()) + _field(2, labels[name].encode())) for name in sorted(labels))


def _message(fields):
    return b"".join(_field(*field) for field in fields)


def _field(number, value):
    if isinstance(value, bytes):
        return _varint(number << 3 | 2) + _varint(len(value)) + value
    if isinstance(value, float):
        return _varint(number << 3 | 1) + struct.pack("<d", value)
    return _varint(number << 3) + _varint(value)


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _signed(value):
    return value * 2 if value >= 0 else -value * 2 - 1
