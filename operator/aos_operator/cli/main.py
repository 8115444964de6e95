"""The aosctl entry point. Commands import what they need when they run, so that --help is quick."""

import typer

from aos_operator.cli import agent, cluster, demo, grade, regrade, run, suite, validate

app = typer.Typer(
    help="Measure what a coding agent loses when its tasks arrive as a stream on one machine.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(validate.validate)
app.command(epilog=run.EXIT_CODES)(run.run)
app.command(epilog=run.EXIT_CODES)(run.watch)
app.command(epilog=run.EXIT_CODES)(regrade.regrade)
app.command()(grade.grade)
app.add_typer(agent.app, name="agent")
app.add_typer(cluster.app, name="cluster")
app.add_typer(suite.app, name="suite")


def main() -> None:
    app()
