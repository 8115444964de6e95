"""The command that opens the viewer."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from aos_operator import sdk
from aos_operator.cli.options import CampaignOption, ContextOption, NamespaceOption, RunsArgument
from aos_operator.cli.output import Exit, fail, handle_errors, print_progress


def view(
    runs: RunsArgument = None,
    campaign: CampaignOption = None,
    port: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=65535, help="0 for any. Default: 8480, if it is free."),
    ] = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the address.")] = False,
    bundle: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a static copy into this new folder, and exit.")
    ] = None,
    with_graders: Annotated[
        bool,
        typer.Option(
            "--with-graders",
            help="Let the copy hold what graders, hooks and reference solutions printed, and a replay's"
            " recorded answers. These may give away the answers.",
        ),
    ] = False,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Browse runs in a web page, from a campaign down to an agent's turns. Default: the namespace's runs."""
    from aos_operator.sdk.catalog import Catalog
    from aos_operator.viewer.bundle import write_bundle
    from aos_operator.viewer.launcher import open_in_browser
    from aos_operator.viewer.server import listen
    from aos_operator.viewer.site import Site

    if with_graders and not bundle:
        fail(Exit.INVALID, "--with-graders is for a copy; add --bundle DIR, or leave it out")
    if bundle and port is not None:
        fail(Exit.INVALID, "--bundle starts no server; leave out --port")
    if bundle and not (runs or campaign):
        fail(Exit.INVALID, "name the runs to copy, or give --campaign NAME")
    client = sdk.Client(namespace, context)
    with (
        handle_errors(),
        Catalog(runs or [], campaign, client, with_graders=with_graders or not bundle) as catalog,
    ):
        if bundle:
            write_bundle(catalog, bundle)
            print_progress(f"Wrote {bundle}. Any file server can show it, such as `python3 -m http.server`.")
            return
        with listen(Site(catalog), port) as server, contextlib.suppress(KeyboardInterrupt):
            typer.echo(server.url)
            print_progress("The viewer runs until you press Ctrl-C.")
            if not no_open:
                open_in_browser(server.url)
            server.serve_forever()
