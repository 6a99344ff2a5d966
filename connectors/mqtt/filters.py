"""Matching and merging of topic filters."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from streamts.connectors.mqtt.broker import is_mqtt_string
from streamts.errors import ArgumentError

TOPIC_FILTER = re.compile(r"((\+|[^/+#]*)/)*(\+|#|[^/+#]*)")
# A shared or exclusive subscription's prefix is absent from the topics that it delivers.
SUBSCRIPTION_PREFIX = re.compile(r"^\$(o?share/[^/]+|queue|exclusive)/")


def validate_filters(topics: str | Sequence[str]) -> list[str]:
    """Return the argument `topics` as a list of distinct filters."""
    filters = [topics] if isinstance(topics, str) else list(topics)
    if filters and all(is_mqtt_string(item) and TOPIC_FILTER.fullmatch(item) for item in filters):
        return list(dict.fromkeys(filters))
    expected = 'filters such as "plant/+/heat" (+ matches one level) or "plant/#" (# the rest)'
    raise ArgumentError("topics", expected, topics)


class TopicMatcher:
    """Tests whether a topic matches any of `filters`.

    >>> matcher = TopicMatcher(["a/+", "$share/group/b"])
    >>> [matcher.matches_topic(topic) for topic in ("a/1", "a/1/2", "b")]
    [True, False, True]
    """

    def __init__(self, filters: Iterable[str]) -> None:
        self._filters = {SUBSCRIPTION_PREFIX.sub("", item) for item in filters}
        self._wildcard_filters = list(filter(_has_wildcard, self._filters))

    def matches_topic(self, topic: str) -> bool:
        return topic in self._filters or any(
            _are_overlapping(item, topic) for item in self._wildcard_filters
        )


def merge_filters(filters: Sequence[str]) -> list[str]:
    """Return disjoint filters that cover `filters`. A broker may send a copy for each overlap.

    >>> merge_filters(["a/#", "a/b", "c/+/heat", "c/1/+", "d"])
    ['a/#', 'd', 'c/+/+']
    """
    merged: list[str] = []
    for item in filter(_has_wildcard, filters):
        cover = item
        while other := next((other for other in merged if _are_overlapping(cover, other)), None):
            merged.remove(other)
            cover = _build_cover(cover, other)
        merged.append(cover)
    merged += [
        item
        for item in itertools.filterfalse(_has_wildcard, filters)
        if not any(_are_overlapping(item, other) for other in merged)
    ]
    indexes = {item: index for index, item in enumerate(filters)}
    return sorted(merged, key=lambda item: indexes.get(item, len(filters)))


def iterate_matching_filters(topic: str) -> Iterator[str]:
    """Yield every filter that matches `topic`, in increasing order of the number of "+" levels.

    >>> list(iterate_matching_filters("a"))
    ['a', '#', 'a/#', '+', '+/#']
    """
    levels = topic.split("/")
    shapes = [(len(levels), []), *((length, ["#"]) for length in range(len(levels) + 1))]
    for wildcard_count in range(len(levels) + 1):
        for length, suffix in shapes:
            for indexes in itertools.combinations(range(length), wildcard_count):
                yield "/".join(["+" if i in indexes else levels[i] for i in range(length)] + suffix)


def _has_wildcard(topic_filter: str) -> bool:
    return "+" in topic_filter or "#" in topic_filter


def _are_overlapping(first: str, second: str) -> bool:
    """Return whether some topic matches both filters."""
    if first.startswith("$") != second.startswith("$"):  # a leading wildcard excludes "$" topics
        return False
    for pair in itertools.zip_longest(first.split("/"), second.split("/")):
        if "#" in pair:
            return True
        if None in pair or (pair[0] != pair[1] and "+" not in pair):
            return False
    return True


def _build_cover(first: str, second: str) -> str:
    """Return the narrowest filter that covers two overlapping filters."""
    levels: list[str] = []
    for pair in itertools.zip_longest(first.split("/"), second.split("/")):
        if "#" in pair:
            return "/".join([*levels, "#"])
        levels.append(pair[0] if pair[0] == pair[1] else "+")
    return "/".join(levels)
