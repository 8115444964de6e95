"""The viewer's page, scripts and styles, with the libraries that their PyPI packages hold."""

from pathlib import Path

from aos_operator.report.page.render import PLOTLY, package_file

INDEX = "index.html"


def asset_files() -> dict[str, Path]:
    """Return the files by their paths in the site. Our scripts keep their paths, so that imports resolve."""
    package = Path(__file__).parent.parent
    own = (it for pattern in ("*/page/*.js", "*/page/*.css") for it in package.glob(pattern))
    return {it.relative_to(package).as_posix(): it for it in own} | {
        INDEX: package / "viewer/page" / INDEX,
        "libraries/plotly.js": package_file(*PLOTLY),
        "libraries/datatables.js": package_file("itables", "html/dt_bundle.js"),
        "libraries/datatables.css": package_file("itables", "html/dt_bundle.css"),
    }
