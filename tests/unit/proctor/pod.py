"""A proctor's servers on this machine's loopback, with no sandbox behind them."""

import msgspec

from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.protocol import messages as m
from aos_operator.timing import Clock


class RecordingJournal(PodJournal):
    def __init__(self, folder):
        super().__init__(folder / "journal")
        self.entries = []

    def add(self, event, payload=b""):
        super().add(event, payload)
        # As the operator would read it.
        self.entries.append(
            (msgspec.json.decode(msgspec.json.encode(m.Journalled(event)), type=m.Journalled).event, payload)
        )

    def of_kind(self, kind):
        return [event for event, _ in self.entries if isinstance(event, kind)]

    async def until(self, kind, count=1):
        while len(self.of_kind(kind)) < count:
            await self.appended.wait()
        return self.of_kind(kind)


class Pod:
    def __init__(self, folder):
        self.journal = RecordingJournal(folder)
        self.assignment = Assignment()
        self.clock = Clock()
