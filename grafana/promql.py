"""Pieces of PromQL that the dashboards share."""


def once(series: str) -> str:
    """Drops duplicate series. Around a change of leader two replicas can report the same run."""
    return f"max without (instance, pod) ({series})"


def total(series: str, by: str = "") -> str:
    return f"sum by ({by}) ({once(series)})" if by else f"sum({once(series)})"


def quantile(share: float, buckets: str, by: str) -> str:
    return f"histogram_quantile({share}, {total(buckets, f'le, {by}')})"


def latest(query: str) -> str:
    """Queries the value at the end of the time range, or for a deleted run the last one within it."""
    return f"({query}) or last_over_time(({query})[$__range:$__interval])"


def name_blank(query: str, label: str, name: str) -> str:
    """Sets `label` to `name` on series that lack it, so that the legend has something to show."""
    return f'label_replace({query}, "{label}", "{name}", "{label}", "")'


def or_zero(query: str, witness: str) -> str:
    """Shows 0 for a series that exists only after a fault, as long as the `witness` series exists."""
    return f"({query}) or on () 0 * count({witness})"
