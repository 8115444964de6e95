"""Holds what the soak's runs showed against their stored journals and the tasks' known rewards."""

from collections import Counter, defaultdict
from statistics import fmean

from aos_operator.api.names import RUN_LABEL, TRIAL_LABEL
from aos_operator.store.layout import RunKeys
from aos_operator.stream import events as e
from aos_operator.stream import journal
from aos_operator.stream.record import TrialRecord
from tests.kubectl import eventually
from tests.soak.campaign import REWARDS

_FIELDS = "{.metadata.name} {.spec.run} {.metadata.ownerReferences[0].uid} {.status.retry} {.status.score}"
_OF_TRIALS = '{range .items[?(@.status.phase=="Succeeded")]}' + _FIELDS + '{"\\n"}{end}'


class Audit:
    def __init__(self, bench):
        self._bench = bench
        self._shown = defaultdict(set)  # every result that a trial has shown, in deleted runs too
        self._complaints = []
        self._counts = Counter()

    def note_results(self):
        for line in self._bench.kubectl("get", "benchmarktrials", f"-o=jsonpath={_OF_TRIALS}").splitlines():
            trial, run, uid, retry, score = line.split()
            self._shown[RunKeys(self._bench.kubectl.namespace, run, uid), trial].add(
                (int(retry), float(score))
            )

    def conclude(self):
        self.note_results()
        rewards = {
            trial: self._rewards_in(keys, trial, shown) for (keys, trial), shown in self._shown.items()
        }
        kubectl, in_status = self._bench.kubectl, defaultdict(list)
        for it in kubectl.items("taskarrivals"):
            in_status[it["metadata"]["labels"][TRIAL_LABEL]].append(
                (it["spec"]["task"], it["status"].get("reward"))
            )
        by_run = defaultdict(list)
        for trial in kubectl.items("benchmarktrials"):
            name = trial["metadata"]["name"]
            self._expect(name in rewards, f"trial {name} was lost: {trial['status'].get('message')}")
            self._expect(
                sorted(in_status.pop(name, [])) == sorted(rewards.get(name, {}).items()),
                f"the arrivals of {name} differ from its journal",
            )
            by_run[trial["spec"]["run"]] += rewards.get(name, {}).values()
        self._expect(not in_status, f"arrivals of no trial are left: {list(in_status)}")
        for run in kubectl.items("benchmarkruns"):
            self._check_run(run["metadata"]["name"], run["status"], by_run[run["metadata"]["name"]])
        self._check_leaks()
        return self._counts, self._complaints

    def _rewards_in(self, keys, trial, shown):
        self._expect(len(shown) == 1, f"trial {trial} changed its result: {shown}")
        (retry, score), store = min(shown), self._bench.home.store
        *invalid, events = (
            journal.decode((store / keys.journal(trial, it)).read_bytes()) for it in range(retry + 1)
        )
        is_once = (
            all(isinstance(it[-1], e.Aborted) for it in invalid)
            and not (store / keys.journal(trial, retry + 1)).exists()
        )
        self._expect(is_once and isinstance(events[-1], e.Finished), f"trial {trial} has not just one result")
        for kind in (e.Released, e.Started, e.Ended, e.Graded):
            tasks = [it.task for it in events if isinstance(it, kind)]
            self._expect(len(tasks) == len(set(tasks)), f"trial {trial} has a task {kind.__name__} twice")
        rewards = {it.id: it.reward for it in TrialRecord.of(events).tasks.values()}
        self._expect(
            round(100 * fmean(it or 0 for it in rewards.values()), 2) == score,
            f"trial {trial} showed another score",
        )
        for task, reward in rewards.items():
            self._expect(reward == REWARDS[task], f"task {task} in {trial} got {reward}")
            self._counts["tasks"] += 1
        self._counts.update({"trials": 1, "invalid tries": retry})
        return rewards

    def _check_run(self, name, status, rewards):
        self._counts["runs"] += 1
        self._expect(status["phase"] == "Succeeded", f"run {name} failed: {status.get('message')}")
        for row in status["results"]:
            score, expected = (
                row.get("streamScore", row.get("isolatedScore")),
                100 * fmean(it or 0 for it in rewards),
            )
            self._expect(abs(score - expected) < 0.01, f"run {name} scored {score}, not {expected:.2f}")
            self._expect(
                row["scored"] == len(rewards) == status["progress"]["tasks"],
                f"run {name} miscounted its tasks",
            )

    def _check_leaks(self):
        def leaks():
            left = self._bench.kubectl.items("pods,resourcequotas", "-l", RUN_LABEL)
            held = [it for it in self._bench.kubectl.items("aos") if it["metadata"].get("finalizers")]
            return [f"{it['kind']} {it['metadata']['name']}" for it in left + held]

        try:
            eventually(lambda: not leaks(), "the last pods to go", limit=60)
        except AssertionError:
            self._complaints += [f"{it} is left" for it in leaks()]

    def _expect(self, holds, complaint):
        if not holds:
            self._complaints.append(complaint)
