"""The operator's log: its own records and those of its libraries, as JSON lines."""

import logging

import structlog
from structlog.typing import EventDict, WrappedLogger


def configure_logging(level: str) -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            *shared,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=structlog.processors.JSONRenderer(), foreign_pre_chain=[*shared, _retry_as_warning]
        )
    )
    # Libraries stay at warning, since at info kopf logs every watch event.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("aos_operator").setLevel(level.upper())


def _retry_as_warning(_logger: WrappedLogger, _method: str, event: EventDict) -> EventDict:
    """Lowers kopf's error about a request that it will retry to a warning. The last attempt stays an error.

    Such retries are routine: the API server answers 429 until its cache of a new CRD is ready.
    """
    if "failed; will retry" in event["event"]:
        event["level"] = "warning"
    return event
