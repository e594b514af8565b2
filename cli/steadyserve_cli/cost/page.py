"""An account's costs and savings as one HTML page."""

from html import escape
from pathlib import Path

from steadyserve_cli.cost.account import MOST_PLOTTED
from steadyserve_cli.cost.survey import EndpointCost, Survey
from steadyserve_cli.replay.report import bullets, cards, write_page

_LEGEND = (
    '<p class="legend"><span><i class="demand"></i>requests</span><span><i class="capacity"></i>what the replicas '
    'were seen to carry</span><span><i class="overload"></i>minutes with many late requests</span></p>'
)


def write_survey(survey: Survey, path: Path) -> None:
    header, *rows = survey.table()
    dearest = max((each.monthly_usd or 0 for each in survey.endpoints), default=0) or 1
    lines = "".join(
        f"<tr><td>{'</td><td>'.join(map(escape, row))}</td><td>{_bar(each, dearest)}</td></tr>"
        for row, each in zip(rows, survey.endpoints, strict=True)
    )
    body = f"""{cards(survey.headlines())}
<h2>The endpoints, the largest saving first</h2>
<div class="wide"><table><thead><tr>{"".join(f"<th>{name}</th>" for name in header)}
<th><i class="demand"></i>kept <i class="capacity"></i>saved</th></tr></thead><tbody>{lines}</tbody></table></div>
{"".join(map(_section, survey.endpoints))}
<h2>How this was worked out, and its limits</h2>
{bullets([*survey.notes, f"Only the {MOST_PLOTTED} largest changes of scaling are plotted."])}"""
    write_page(path, "What serving costs", body)


def _bar(endpoint: EndpointCost, dearest: float) -> str:
    saved = max(endpoint.saving_usd or 0, 0)
    parts = {"demand": max((endpoint.monthly_usd or 0) - saved, 0), "capacity": saved}
    bars = "".join(f'<i class="{name}" style="width:{dollars / dearest:.1%}"></i>' for name, dollars in parts.items())
    return f'<div class="bar">{bars}</div>'


def _section(endpoint: EndpointCost) -> str:
    parts = [f"<h2>{escape(endpoint.name)}</h2>", f'<p class="small">{escape(endpoint.heading)}</p>']
    for finding in endpoint.findings:
        fix = "\n".join(finding.fix)
        parts += [f"<p>{escape(finding.sentence)}</p>", f"<pre>{escape(fix)}</pre>" * bool(fix)]
    plots = (f'<h3>{escape(title)}</h3><div class="wide">{svg}</div>' for title, svg in endpoint.plots.items())
    return "\n".join([*parts, bullets(endpoint.notes), _LEGEND * bool(endpoint.plots), *plots])
