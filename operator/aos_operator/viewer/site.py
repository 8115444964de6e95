"""Maps each path of the viewer to its content. The server answers with these, and a bundle stores them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import msgspec

from aos_operator.api.campaign import campaign_of
from aos_operator.api.names import address_of
from aos_operator.errors import AosError
from aos_operator.report.following import TryFollower
from aos_operator.report.loading import LoadedRun
from aos_operator.sdk.catalog import Catalog
from aos_operator.sdk.following import FollowedRun
from aos_operator.stream.terms import MANAGER
from aos_operator.viewer import documents as d
from aos_operator.viewer import run_pages, trial_pages
from aos_operator.viewer.artifacts import artifacts_document, read_tar, tar_name
from aos_operator.viewer.campaign_pages import CampaignPages

_encoder = msgspec.json.Encoder(enc_hook=lambda model: model.to_json())


class NoSuchPageError(AosError):
    def __init__(self, what: str = "such page") -> None:
        super().__init__(f"there is no {what} here")


class Query(NamedTuple):
    in_full: bool = True  # False accepts a document that is made from an outline of the run
    skipped: int = 0  # how many of a transcript's turns the page has already


class _Trial(NamedTuple):
    info: d.RunInfo
    run: FollowedRun
    loaded: LoadedRun
    follower: TryFollower


class Site:
    def __init__(self, catalog: Catalog, *, can_compare: bool = True) -> None:
        self._catalog = catalog
        self._campaigns = CampaignPages(catalog, can_compare=can_compare)

    def start_page(self) -> str:
        """Return the address of the most specific page that covers all the runs."""
        if self._catalog.campaign:
            return f"campaigns/{address_of(self._catalog.campaign)}"
        runs = list(self._catalog.runs())
        return f"runs/{runs[0]}" if len(runs) == 1 and not self._catalog.can_grow else ""

    def preload(self) -> None:
        """Load the run of the start page, if there is one, while the browser starts."""
        if (page := self.start_page()).startswith("runs/"):
            with suppress(AosError):  # The page will ask again, and show it.
                self._run(page.removeprefix("runs/")).load(in_full=False)

    def campaigns(self) -> dict[str, str]:
        """Return the campaigns' names by their addresses."""
        names = (campaign_of(run.archive().stored.resource) for run in self._catalog.runs().values())
        return {address_of(it): it for it in (self._catalog.campaign, *names) if it}

    def read(self, path: str, query: Query) -> Iterable[bytes]:
        found = self.find(path, query)
        return [encode(found)] if isinstance(found, d.Document) else found

    def find(self, path: str, query: Query) -> d.Document | Iterable[bytes]:
        match path.split("/"):
            case ["index.json"]:
                return self._campaigns.index()
            case ["campaigns", address, "campaign.json" | "finding.json" as name]:
                if not (campaign := self.campaigns().get(address)):
                    raise NoSuchPageError(f"campaign {address}")
                is_finding = name == "finding.json"
                return self._campaigns.finding(campaign) if is_finding else self._campaigns.progress(campaign)
            case ["comparisons", a, b, "comparison.json"]:
                return self._campaigns.comparison([(it, self._run(it)) for it in (a, b)])
            case ["runs", address, name]:
                return self._run_document(address, name, query)
            case ["runs", address, "trials", trial, *rest]:
                with self._trial(address, trial, query) as opened:
                    return _trial_content(opened, rest, query)
        raise NoSuchPageError

    def _run(self, address: str) -> FollowedRun:
        if (run := self._catalog.open(address)) is None:
            raise NoSuchPageError(f"run {address}")
        return run

    def _run_document(self, address: str, name: str, query: Query) -> d.Document:
        build = {
            "overview.json": run_pages.overview_document,
            "results.json": run_pages.results_document,
            "report.json": run_pages.report_document,
        }.get(name)
        if build is None:
            raise NoSuchPageError
        run = self._run(address)
        loaded = run.load(in_full=query.in_full or name == "report.json")
        return build(run_pages.run_info(address, run.archive()), loaded)

    @contextmanager
    def _trial(self, address: str, name: str, query: Query) -> Iterator[_Trial]:
        run = self._run(address)
        loaded = run.load(in_full=query.in_full)
        if (trial := loaded.trials_by_name.get(name)) is None:
            raise NoSuchPageError(f"trial {name}")
        with run.open_try(trial.record.header) as follower:
            yield _Trial(run_pages.run_info(address, run.archive()), run, loaded, follower)


def encode(document: d.Document) -> bytes:
    return _encoder.encode(document)


def _trial_content(trial: _Trial, path: list[str], query: Query) -> d.Document | Iterable[bytes]:
    archive, replayed = trial.run.archive(), trial.follower.load()
    match path:
        case ["trial.json"]:
            return trial_pages.trial_document(trial.info, archive, replayed)
        case ["manager", *rest]:
            return _transcript_content(trial, MANAGER, rest, query)
        case ["tasks", address, *rest]:
            task = next((it for it in replayed.record.tasks.values() if address_of(it.id) == address), None)
        case _:
            raise NoSuchPageError
    if task is None:
        raise NoSuchPageError(f"task {address}")
    if rest == ["task.json"]:
        given = trial.run.task(task.id)
        return trial_pages.task_document(trial.info, trial.loaded, archive, replayed, task.id, given)
    if rest == ["artifacts.json"]:
        return artifacts_document(archive, replayed.record.header, task)
    if kept := next((it for it in task.artifacts if rest == [tar_name(it)]), None):
        return read_tar(archive, replayed.record.header, kept)
    return _transcript_content(trial, task.id, rest, query)


def _transcript_content(
    trial: _Trial, task: str, path: list[str], query: Query
) -> d.Document | Iterable[bytes]:
    match path:
        case ["transcript.json"]:
            # The record is read first, so that a transcript that shows as ended has all its turns.
            record, transcript = trial.follower.load().record, trial.follower.transcript(task)
            return trial_pages.transcript_document(trial.run.archive(), record, transcript, query.skipped)
        case ["images", name] if image := trial.follower.transcript(task).image(name):
            return [image]
    raise NoSuchPageError
