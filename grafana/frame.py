"""Builds what surrounds a dashboard's panels: its variables, links and rows."""

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as model

from grafana.panels import DATA_SOURCE, Panel, panel_id


def one_of(label: str, series: str) -> dashboard.QueryVariable:
    """Returns a variable that selects one value of a label."""
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(DATA_SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def any_of(label: str, series: str) -> dashboard.QueryVariable:
    """Returns a variable that selects several values of a label.

    "All" is `.*`, which also matches series without the label, such as those of isolated trials.
    """
    return (
        one_of(label, series)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(model.VariableOption(text="All", value="$__all"))
    )


def address(name: str, *variables: str) -> str:
    return f"/d/aos-{name}?" + "&".join(f"${{{each}:queryparam}}" for each in ("datasource", *variables))


def link(name: str, *variables: str) -> dashboard.DashboardLink:
    """Returns a link to another dashboard.

    It passes on only the named variables, since "All" is not a valid choice in every dashboard.
    """
    return (
        dashboard.DashboardLink(name.capitalize())
        .type(model.DashboardLinkType.LINK)
        .icon("dashboard")
        .url(address(name, *variables))
        .keep_time(True)
    )


def frame(
    name: str,
    description: str,
    *,
    since: str,
    variables: Sequence[dashboard.QueryVariable],
    links: Sequence[dashboard.DashboardLink],
    rows: Mapping[str, Sequence[Panel]],
) -> model.Dashboard:
    board = (
        dashboard.Dashboard(f"aos-operator / {name.capitalize()}")
        .uid(f"aos-{name}")
        .description(description)
        .tags(["aos-operator"])
        .time(f"now-{since}", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .links(list(links))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for variable in variables:
        board.with_variable(variable)
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title).id(panel_id(f"Row: {title}")))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    # The SDK's default placement would hide the links in a menu.
    for each in built.links or []:
        each.placement = None  # type: ignore[assignment]
    return built
