"""The pod's assignment: the tasks, settings and budget that the operator has sent so far."""

from aos_operator.protocol.messages import Allowance, Announce, Begin, BeginGrading, Offer, Seal, Start
from aos_operator.stream.events import Event, Scheduled, Sealed
from aos_operator.timing import Clock, Wakeup


class Assignment:
    def __init__(self) -> None:
        self.offers: dict[str, Offer] = {}
        self.announced: dict[str, Offer] = {}
        self.begun: tuple[Begin | BeginGrading, Clock] | None = None
        self.allowance = Allowance()
        self.is_sealed = False
        self.changed = Wakeup()
        self._events: list[Event] = []
        self._is_started = False

    def apply(self, message: Offer | Announce | Seal | Allowance | Begin | Start | BeginGrading) -> None:
        """Apply a message from the operator.

        Messages can be repeated after a dropped connection, so a second Offer, Begin or Start is ignored.
        """
        match message:
            case Offer() if message.task not in self.offers:
                self.offers[message.task] = message
                self._events.append(Scheduled(at=0, task=message.task, due=message.due))
            case Announce(offer=offer):
                self.announced[offer.task] = offer
            case Seal():
                self.is_sealed = True
                self._events.append(Sealed(at=0, last_due=message.last_due))
            case Allowance():
                self.allowance = message
            case Begin() | BeginGrading() if self.begun is None:
                self.begun = message, Clock(message.clock if isinstance(message, BeginGrading) else 0.0)
            case Start() if self.begun and not self._is_started:
                self._is_started = True
                self.begun[1].restart(message.clock)
        self.changed.notify()

    def take_events(self) -> list[Event]:
        """Return the events for the queue that have accumulated since the last call."""
        events, self._events = self._events, []
        return events

    async def wait_for_begin(self) -> tuple[Begin | BeginGrading, Clock]:
        while self.begun is None:
            await self.changed.wait()
        return self.begun

    async def wait_for_start(self) -> None:
        while not self._is_started:
            await self.changed.wait()
