"""Builders for each kind of panel, in one style."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_uppercase
from typing import TypeVar
from zlib import crc32

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from grafana.palette import BLUE, GREY
from grafana.promql import latest

DATA_SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")

Panel = timeseries.Panel | stat.Panel | bargauge.Panel | table.Panel
_P = TypeVar("_P", timeseries.Panel, stat.Panel, bargauge.Panel, table.Panel)


@dataclass(frozen=True)
class Line:
    query: str
    legend: str
    colour: str = BLUE
    dashed: bool = False


@dataclass(frozen=True)
class Column:
    query: str
    # None for a query that is wanted only for its labels.
    heading: str | None = None
    unit: str = "none"
    decimals: int = 0


def settings(values: Mapping[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(id_val=name, value=value) for name, value in values.items()]


def graph(
    title: str,
    description: str,
    unit: str,
    *lines: Line,
    colours: Mapping[str, str] | None = None,
    width: int = 8,
) -> timeseries.Panel:
    """Returns a time series panel.

    `colours` maps regular expressions on series names to colours. Other series take shades of their query's
    colour.
    """
    panel = (
        _described(timeseries.Panel(), title, description, unit)
        .span(width)
        .height(8)
        .min(0)
        .line_width(2)
        .legend(
            common.VizLegendOptions()
            .show_legend(True)
            .display_mode(options.LegendDisplayMode.LIST)
            .placement(options.LegendPlacement.BOTTOM)
        )
        .tooltip(
            common.VizTooltipOptions()
            .mode(options.TooltipDisplayMode.MULTI)
            .sort(options.SortOrder.DESCENDING)
        )
    )
    for ref, line in zip(ascii_uppercase, lines, strict=False):
        # Colours are set per query, since Grafana's palettes put red beside green and a dashboard cannot add
        # one.
        style = _coloured(line.colour, shaded="{{" in line.legend)
        if line.dashed:
            style += settings({"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}})
        panel.with_target(_target(ref, line.query).range().legend_format(line.legend))
        panel.override_by_query(ref, style)
    for pattern, colour in (colours or {}).items():
        panel.override_by_regexp(f"/^{pattern}$/i", _coloured(colour, shaded=".*" in pattern))
    return panel


def mark(panel: timeseries.Panel, level: float) -> timeseries.Panel:
    """Draws a dashed line across the graph."""
    steps = [model.Threshold(color="transparent"), model.Threshold(value=level, color=GREY)]
    return panel.thresholds(
        dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)
    ).thresholds_style(common.GraphThresholdsStyleConfig().mode(options.GraphThresholdsStyleMode.DASHED))


def figure(
    title: str, description: str, unit: str, query: str, *, text: str = "", width: int = 4
) -> stat.Panel:
    """Returns a panel with the value at the end of the time range, or with the legend `text` in its place."""
    return (
        _described(stat.Panel(), title, description, unit)
        .span(width)
        .height(4)
        .color_mode(options.BigValueColorMode.NONE)
        .graph_mode(options.BigValueGraphMode.NONE)
        .text_mode(options.BigValueTextMode.NAME if text else options.BigValueTextMode.VALUE)
        .reduce_options(_last_value())
        .with_target(_target("A", query).instant().legend_format(text or title))
    )


def bars(
    title: str,
    description: str,
    unit: str,
    line: Line,
    *,
    colours: Mapping[str, str] | None = None,
    width: int = 8,
) -> bargauge.Panel:
    """Returns a bar for each series' latest value. `colours` is as in `graph`."""
    panel = (
        _described(bargauge.Panel(), title, description, unit)
        .span(width)
        .height(8)
        .min(0)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color(line.colour))
        .orientation(options.VizOrientation.HORIZONTAL)
        .display_mode(options.BarGaugeDisplayMode.BASIC)
        .value_mode(options.BarGaugeValueMode.TEXT)
        .reduce_options(_last_value())
        .with_target(_target("A", latest(line.query)).instant().legend_format(line.legend))
    )
    # Grafana leaves a lone bar unnamed unless the panel sets a display name.
    if label := re.fullmatch(r"{{(\w+)}}", line.legend):
        panel.display_name(f"${{__field.labels.{label[1]}}}")
    for pattern, colour in (colours or {}).items():
        panel.override_by_regexp(f"/^{pattern}$/i", _coloured(colour))
    return panel


def listing(title: str, description: str, labels: list[str], *columns: Column) -> table.Panel:
    """Returns a table with a row for each label set that the queries share.

    `labels` are its first columns.
    """
    panel = _described(table.Panel(), title, description, "none").span(24).height(8).filterable(True)
    hidden = {"Time": True}
    headings = {}
    for ref, column in zip(ascii_uppercase, columns, strict=False):
        panel.with_target(_target(ref, column.query).instant().format(PromQueryFormat.TABLE))
        field = f"Value #{ref}"
        if column.heading is None:
            hidden[field] = True
        else:
            headings[field] = column.heading
            panel.override_by_name(
                column.heading, settings({"unit": column.unit, "decimals": column.decimals})
            )
    arrangement = {
        "excludeByName": hidden,
        "indexByName": {name: index for index, name in enumerate([*labels, *headings])},
        "renameByName": {label: label.capitalize() for label in labels} | headings,
    }
    return panel.transformations(
        [
            model.DataTransformerConfig(id_val="merge", options={}),
            model.DataTransformerConfig(id_val="organize", options=arrangement),
        ]
    )


def _described(panel: _P, title: str, description: str, unit: str) -> _P:
    return panel.id(panel_id(title)).title(title).description(description).unit(unit).datasource(DATA_SOURCE)


def panel_id(title: str) -> int:
    """Derives a panel's id from its title, so that links to it still work after panels are added."""
    return crc32(title.encode()) % 1_000_000 + 1


def _target(ref: str, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ref).datasource(DATA_SOURCE).expr(query)


def _coloured(colour: str, *, shaded: bool = False) -> list[model.DynamicConfigValue]:
    return settings({"color": {"mode": "shades" if shaded else "fixed", "fixedColor": colour}})


def _last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"]).values(False)
