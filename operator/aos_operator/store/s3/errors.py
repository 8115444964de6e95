"""Turns obstore's exceptions into one-line StoreErrors. Their text is never quoted: it can hold a token."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError

from aos_operator.store.errors import StoreError, StoreFullError

_CREDENTIALS = "store.s3.credentialsSecret in the chart"
_ENDPOINT = "store.s3.endpoint in the chart"
_FULL = re.compile("Quota|StorageFull|InsufficientStorage|InsufficientCapacity|cap_exceeded")
_WRONG_REGION = {"AuthorizationHeaderMalformed", "PermanentRedirect", "IllegalLocationConstraintException"}
_BAD_TOKEN = {"ExpiredToken", "InvalidToken", "InvalidAccessKeyId"}
# obstore has no separate error for failing to get credentials, so it is recognised by the URL.
_CREDENTIAL_SERVICE = re.compile(
    r"Error performing \w+ \S*(/latest/api/token|/latest/meta-data/|/v\d/credentials|AssumeRoleWithWeb)"
)


class MissingError(StoreError):
    """The bucket exists and the key does not."""


class PastEndError(StoreError):
    """The object ends before the range that was asked for."""


class ChangedError(StoreError):
    """A conditional request failed: the object has changed, or already exists."""


class UnsupportedError(StoreError):
    """The server lacks a feature of S3."""


def changed_error(key: str) -> ChangedError:
    return ChangedError(f"{key} changed while in use; give each operator its own store.s3.prefix")


@contextmanager
def translated(bucket: str, key: str) -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError, ValueError, NotImplementedError) as error:
        raise explain(error, bucket, key) from None


def explain(error: Exception, bucket: str, key: str) -> StoreError:
    """Returns the StoreError that says what went wrong and how to fix it."""
    text = str(error)
    status = _first_group(r"status code: (\d{3})", text)
    code = _first_group(r"<Code>([\w.]{1,64})</Code>", text) or _first_group(r"\(code: (\w{1,64})\)", text)
    answer = " ".join(filter(None, (status, code)))
    if _CREDENTIAL_SERVICE.search(text):
        return StoreError(f"no credentials for S3 were found; set {_CREDENTIALS}, or a workload identity")
    if code == "NoSuchBucket":
        return StoreError(f"bucket {bucket} does not exist; make it, or correct store.s3.bucket in the chart")
    if code == "NoSuchKey":
        return MissingError(f"{key} is not in the store")
    if status == "416":
        return PastEndError(f"{key} is shorter than expected")
    if isinstance(error, PreconditionError | AlreadyExistsError):
        return changed_error(key)
    if status == "507" or _FULL.search(code):
        return StoreFullError(f"the store is full ({answer}); raise the quota of bucket {bucket}, or prune")
    if code in _WRONG_REGION or "redirect without LOCATION" in text:
        return StoreError(f"bucket {bucket} is in another region; correct store.s3.region in the chart")
    if status in ("401", "403") or code in _BAD_TOKEN or code == "AccessDenied":
        return StoreError(
            f"S3 refused the credentials ({answer}); check {_CREDENTIALS}, and that they may read, write,"
            f" list and delete in bucket {bucket} (store.s3.bucket)"
        )
    if status == "501" or isinstance(error, NotImplementedError):
        return UnsupportedError(f"the server lacks a feature of S3 that {key} needs; check {_ENDPOINT}")
    if answer:
        return StoreError(f"S3 answered {answer} for {key}; check the server, and {_ENDPOINT}")
    if isinstance(error, ValueError):
        return StoreError(f"{key!r} cannot be a key in S3")
    if "InvalidCertificate" in text:
        return StoreError(
            f"the S3 server's certificate is not trusted; check {_ENDPOINT}, or name its CA in SSL_CERT_FILE"
        )
    return StoreError(f"S3 cannot be reached, or gave no proper answer in time; check {_ENDPOINT}")


def _first_group(pattern: str, text: str) -> str:
    return match[1] if (match := re.search(pattern, text)) else ""
