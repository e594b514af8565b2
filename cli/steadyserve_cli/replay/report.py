"""One HTML page that holds all it shows: no scripts, fonts or other files."""

import os
from html import escape
from importlib.resources import files
from itertools import cycle
from pathlib import Path

from steadyserve_cli.replay.charts import cost_chart, demand_chart
from steadyserve_cli.replay.findings import Findings, Headline, has_star
from steadyserve_cli.replay.outcome import BAD_MINUTE_SHARE, Outcome
from steadyserve_cli.replay.ways import AS_IT_RAN, HPA, HYSTERESIS, LATENCY_GOAL, SCHEDULE
from steadyserve_cli.simulation.contenders import FIXED, FORECAST, FORESIGHT, TARGET_TRACKING
from steadyserve_cli.words import format_share

PEERS_CAVEAT = (
    "AWS target tracking, Ray Serve and the HPA are models of their documented rules. "
    "Foresight knows the future: it is a yardstick, not a policy."
)

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness, and three more.
_COLOURS = ("#0072b2", "#56b4e9", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#777777", "#aaaaaa", "#882255")
_CLOSE_UP_MINUTES = 12 * 60
_POLICIES = {
    FIXED: "The same number of replicas at all times.",
    TARGET_TRACKING: "AWS's own autoscaler, which follows the requests of the last minutes.",
    HPA: "Kubernetes's own autoscaler, which follows the requests of the last minutes.",
    "Ray Serve": "The rule of another serving system, for comparison.",
    SCHEDULE: "AWS's own autoscaler, above a minimum that is set for each hour of the day.",
    HYSTERESIS: "Follows the requests, and waits before it removes replicas. It runs in the controller.",
    FORECAST: "Learns the traffic's cycles, and starts replicas ahead of them. It runs in the controller.",
    LATENCY_GOAL: "Learns what a replica carries within the goal, and scales ahead. It runs in the controller.",
    FORESIGHT: "Knows the future. It is a yardstick, and cannot be deployed.",
    AS_IT_RAN: "What CloudWatch recorded for the endpoint.",
}


def check_report_path(path: Path) -> None:
    """Refuse before the replay a path that cannot be written, or that a slip of the hand made the trace's own."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--report is {str(path)!r}; give a name that ends in .html")
    if not path.parent.is_dir():
        raise ValueError(f"--report is {str(path)!r}, but there is no folder {str(path.parent)!r}; create it first")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ValueError(f"--report is {str(path)!r}, which cannot be written; choose another place")


def write_page(path: Path, title: str, body: str) -> None:
    page = f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>{files(__package__).joinpath("report.css").read_text(encoding="utf-8")}</style>
</head>
<body>
<h1>{escape(title)}</h1>
{body}
</body>
</html>
"""
    path.write_bytes(page.encode(errors="replace"))


def write_report(findings: Findings, path: Path) -> None:
    reading = findings.scenario.trace.notes
    notes = [note for note in findings.notes() if note not in reading]
    body = f"""{_advice(findings)}
{f"<h2>Before you decide</h2>{bullets(notes)}" if notes else ""}
<h2>What was compared</h2>
{_comparison(findings)}
<h2>Requests against capacity</h2>
{_demand(findings)}
<h2>What the words mean</h2>
{_glossary(findings)}
<h2>How this was worked out, and its limits</h2>
{bullets([*findings.terms(), *reading, *_limits(findings)])}"""
    write_page(path, f"{findings.title}: {findings.scenario.trace.name}", body)


def cards(headlines: list[Headline]) -> str:
    shown = "".join(
        f'<div class="card{" bad" if figure == "Missed" else ""}"><div class="small">{escape(label)}</div>'
        f'<div class="figure">{escape(figure)}</div><div>{escape(detail)}</div></div>'
        for label, figure, detail in headlines
    )
    return f'<div class="cards">{shown}</div>'


def _advice(findings: Findings) -> str:
    code = "\n".join(findings.recommended.code) if findings.recommended else ""
    lines = f"<h2>The lines to deploy on {findings.scenario.platform.title}</h2><pre>{escape(code)}</pre>"
    return (
        f"{cards(findings.headlines())}"
        '<p class="small">These are estimates, from a simulation of the recorded traffic. A replica is one running '
        f"copy of the model.</p>{lines if code else ''}"
    )


def _charted(findings: Findings) -> list[Outcome]:
    """Return the recommendation, what runs today, and the others on the recommended kind of replica."""
    best, today = findings.recommended, findings.study.today
    shown = [each for each in findings.rows if each.scenario is findings.scenario or each is today]
    return sorted(shown, key=lambda each: (each is not best, each is not today))


def _comparison(findings: Findings) -> str:
    rows, (header, *table) = findings.rows, findings.table()
    colours = dict(zip(map(findings.label, _charted(findings)), cycle(_COLOURS), strict=False))
    keys = [f'<i style="background:{colours.get(row[0], "none")}"></i>' for row in table]
    body = "".join(
        f"<tr{' class=chosen' * (each is findings.recommended)}><td>{key}{'</td><td>'.join(map(escape, row))}</td></tr>"
        for key, row, each in zip(keys, table, rows, strict=True)
    )
    legend = "".join(
        f"<span>{key}{escape(row[0])}</span>" for key, row in zip(keys, table, strict=True) if row[0] in colours
    )
    star = f'<p class="small">A star marks a share that is over {format_share(findings.scenario.budget)}.</p>'
    return f"""<div class="wide"><table><thead><tr>{"".join(f"<th>{name}</th>" for name in header)}</tr></thead>
<tbody>{body}</tbody></table></div>
{star if has_star(table) else ""}
<p>Each dot is one setting that was tried{", on the earlier part" * findings.has_check}, and the large ones are in the
table. Lower is cheaper, and left of the dashed line keeps the goal.</p>
<p class="legend">{legend}</p>
<div class="wide">{cost_chart(findings, _charted(findings), list(colours.values()))}</div>"""


def _demand(findings: Findings) -> str:
    scenario, scored = findings.scenario, findings.scored
    requests = scenario.trace.requests
    views = {"All scored minutes": scored}
    if len(scored) > 2 * _CLOSE_UP_MINUTES:
        starts = scored[: -_CLOSE_UP_MINUTES + 1 : 60]
        start = max(starts, key=lambda minute: sum(requests[minute : minute + _CLOSE_UP_MINUTES]))
        views["The busiest 12 hours"] = range(start, start + _CLOSE_UP_MINUTES)

    capacity = "what the replicas carry within the goal" if scenario.goal else "what the replicas can serve"
    legend = (
        f'<p class="legend"><span><i class="demand"></i>requests</span><span><i class="capacity"></i>{capacity}'
        f'</span><span><i class="overload"></i>{"bad minutes" if scenario.goal else "overload"}</span></p>'
    )
    shown = _charted(findings)

    def heading(outcome: Outcome) -> str:
        figures = f"{scenario.money(findings.monthly_cost(outcome))} a month, {outcome.score(scored).missed:.2%}"
        return f'<h3>{escape(findings.label(outcome))} <span class="small">{figures} {scenario.missed}</span></h3>'

    switches, sections = [], []
    for index, (view, minutes) in enumerate(views.items()):
        checked = " checked" if index == 0 else ""
        switches.append(
            f'<input type="radio" name="view" id="view{index}"{checked}><label for="view{index}">{view}</label>'
        )
        # One scale for all, so that they can be compared by eye. A fleet that ran away must not flatten the rest.
        busiest = max(*requests[minutes.start : minutes.stop], scenario.carried)
        most = max(max(each.run.ready[minutes.start : minutes.stop]) * each.scenario.carried for each in shown)
        top = 1.05 * min(max(most, busiest), 3 * busiest)
        charts = "".join(f'{heading(each)}<div class="wide">{demand_chart(each, minutes, top)}</div>' for each in shown)
        sections.append(f'<section class="view{index}">{charts}</section>')
    return "\n".join([legend, *switches, *sections])


def _glossary(findings: Findings) -> str:
    scenario = findings.scenario
    bad = format_share(max(BAD_MINUTE_SHARE, scenario.budget))
    terms = {
        "Replica": "One running copy of the model: an instance, a component's copy or a pod.",
        "Policy": "The rule that decides how many replicas run.",
        "Target": "The requests a minute that the policy aims to put on each replica.",
        "Controller": "steadyserve's small program that runs a policy once a minute.",
        **(
            {"Late": "The share of requests that were slower than the goal, or were refused."}
            if scenario.goal
            else {"Overload": "The share of requests that were more than the replicas could serve in their minute."}
        ),
        **(
            {"Earlier, later": "The part of the traffic that chose the settings, and the part that checked them."}
            if findings.has_check
            else {}
        ),
        "Longest bad spell": f"The most bad minutes in a row. A bad minute is one with over {bad} {scenario.missed}.",
        "No replica": "The minutes in which requests came and no replica was running.",
        "Changes a day": "How often the number of replicas changed.",
        **{each.name: _POLICIES[each.name] for each in findings.rows if each.name in _POLICIES},
    }
    return f"<dl>{''.join(f'<dt>{escape(term)}</dt><dd>{escape(text)}</dd>' for term, text in terms.items())}</dl>"


def _limits(findings: Findings) -> list[str]:
    scenario = findings.scenario
    costs = "Costs are in US dollars, for the replicas and the controller."
    if scenario.replica.price is None:
        costs = "Costs are in replica-hours: one replica running for one hour."
    elif scenario.platform_name == "kubernetes":
        costs = "Costs are in US dollars, for the replicas alone: not idle nodes, nor the controller's small pod."
    return [
        f"{costs} They leave out discounts, storage, data transfer and tax.",
        "The coming month is taken to be like the recorded traffic, with the same model and the same kind of requests.",
        "Within a minute, requests arrive at random and are spread at random over the replicas. Bursts of seconds and "
        "callers' retries would make more of them late."
        if scenario.goal
        else "Requests do not queue in this model, so it says nothing about latency.",
        "A replica always takes the same time to start, and capacity never runs short.",
        "Other makers' autoscalers are models of their documented rules, not the products themselves.",
    ]


def bullets(items: list[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"
