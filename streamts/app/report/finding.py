"""One statement of a report."""

from enum import StrEnum
from typing import NamedTuple


class Significance(StrEnum):
    SIGNIFICANT = "significant"
    NOT_SIGNIFICANT = "not significant"
    DESCRIPTIVE = "descriptive"


class Finding(NamedTuple):
    headline: str
    detail: str
    significance: Significance

    def __str__(self) -> str:
        return f"{self.headline} {self.detail}"
