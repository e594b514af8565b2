"""Chromium draws the report, and a script that the test adds tells what is on the screen."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from click.testing import CliRunner

from steadyserve_cli.commands import cost
from steadyserve_cli.loadtest.measurements import write_loadtest
from steadyserve_cli.main import main
from tests.support.billed_account import BilledAccount, Past, daily
from tests.support.loadtests import paper_loadtest

IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    *(["--no-sandbox"] if IS_ROOT else []),
]
PROBE = """<script>
const shown = selector => [...document.querySelectorAll(selector)].filter(node => node.getClientRects().length);
const clipped = text => {
  const inner = text.getBoundingClientRect(), outer = text.closest("svg").getBoundingClientRect();
  return inner.left < outer.left || inner.right > outer.right || inner.top < outer.top || inner.bottom > outer.bottom;
};
const look = () => ({
  charts: shown("svg").length,
  drawn: shown("path.demand").filter(path => path.getBBox().width > 800 && path.getBBox().height > 20).length,
  dates: shown("section svg text").map(text => text.textContent).filter(text => /^01-/.test(text)),
  clipped: shown("svg text").filter(clipped).map(text => text.textContent),
  opening: shown(".figure").filter(figure => figure.getBoundingClientRect().bottom + scrollY < 900).length,
  bars: shown(".bar").map(bar => [...bar.children].reduce((sum, i) => sum + i.getBoundingClientRect().width, 0)),
  scrolls: document.documentElement.scrollWidth > innerWidth,
});
const views = [look()];
document.querySelector("label[for=view1]")?.click();
views.push(look());
document.title = JSON.stringify({views, fetched: performance.getEntriesByType("resource").length});
</script>"""


@pytest.fixture(scope="module")
def chromium():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if found is None:
        # It needs some hundred shared libraries, so it cannot be unpacked into .tools/ as the other programs are.
        assert IS_ROOT and shutil.which("apt-get"), "Chromium or Chrome is needed; put it on PATH"
        subprocess.run(["apt-get", "update"], check=True)
        subprocess.run(["apt-get", "install", "--yes", "--no-install-recommends", "chromium"], check=True)
    return found or "chromium"


def probed(chromium, report, width):
    report.write_text(report.read_text().replace("</body>", f"{PROBE}</body>"))
    options = [f"--user-data-dir={report.parent / 'profile'}", f"--window-size={width},900", "--dump-dom"]
    page = subprocess.check_output([chromium, *FLAGS, *options, report.as_uri()], text=True, timeout=180)
    return json.loads(html.unescape(re.search(r"<title>(.*?)</title>", page)[1]))


@pytest.mark.parametrize("width", [500, 1200])
def test_the_page_of_an_accounts_costs(chromium, tmp_path, monkeypatch, width):
    pasts = {"large": Past(daily(6000), lambda minute: 10), "idle": Past(), "x" * 63: Past(denied=["get_metric_data"])}
    monkeypatch.setattr(cost, "open_session", lambda profile, region: BilledAccount(pasts))
    report = tmp_path / "cost.html"
    assert CliRunner().invoke(main, ["cost", "--days", "3", "--report", str(report)]).exit_code == 0
    assert "not &lt;b&gt;authorized" in report.read_text()
    seen = probed(chromium, report, width)
    view = seen["views"][0]
    assert (view["charts"], view["drawn"], view["clipped"], view["scrolls"]) == (2, 2, [], False)
    assert (seen["fetched"], view["opening"]) == (0, 2)
    assert view["bars"] == pytest.approx([144, 144 / 5, 0], abs=1)  # Ten instances, two, and unknown.


@pytest.mark.parametrize("width", [500, 1200])
def test_both_views_are_drawn_whole(chromium, tmp_path, width):
    report = tmp_path / "report.html"
    write_loadtest(paper_loadtest(1, instance_type="ml.c5.xlarge", price=0.204), tmp_path / "test.json")
    options = ["--capacity", "100"] if width < 1000 else ["--loadtest", str(tmp_path / "test.json")]
    assert CliRunner().invoke(main, ["replay", "--target", "60", *options, "--report", str(report)]).exit_code == 0
    seen = probed(chromium, report, width)
    policies = 7 if width < 1000 else 8
    assert seen["fetched"] == 0
    for view in seen["views"]:
        assert (view["charts"], view["drawn"], view["clipped"], view["scrolls"]) == (policies + 1, policies, [], False)
        assert view["opening"] == 3
    assert seen["views"][0]["dates"] != seen["views"][1]["dates"]
