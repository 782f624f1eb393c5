"""The data that a bundle's weights were trained on, and the licence that follows from it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from custom_nets.cases.case import Case
from custom_nets.cases.data_sources import (
    SIMULATED_SOURCE,
    UNDECLARED_SOURCE,
    UNSTATED_LICENCE,
    DataSource,
    find_data_source,
)

APACHE_URL = "https://www.apache.org/licenses/LICENSE-2.0"
WEIGHT_TERMS = {  # In descending order of restrictiveness.
    "CC-BY-NC-SA-4.0": (
        "Like their training data, the weights in this bundle are under CC BY-NC-SA 4.0, which forbids commercial\n"
        "use: https://creativecommons.org/licenses/by-nc-sa/4.0/legalcode"
    ),
    UNSTATED_LICENCE: (
        "The weights in this bundle were trained on data with no declared licence, whose terms decide how they\n"
        "may be used."
    ),
    "CC-BY-4.0": (
        "Like their training data, the weights in this bundle are under CC BY 4.0:\n"
        "https://creativecommons.org/licenses/by/4.0/legalcode"
    ),
    "Apache-2.0": f"The weights in this bundle are under the Apache License 2.0: {APACHE_URL}",
}


@dataclass(frozen=True)
class Provenance:
    sources: tuple[DataSource, ...] = ()
    """Of this run and of those that it started from, oldest first."""

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self:
        return cls(msgspec.convert(metadata["data_sources"], tuple[DataSource, ...]))

    def to_metadata(self) -> dict[str, Any]:
        """`data_source` and `licence` are for readers, and are never parsed."""
        return {
            "data_source": self.description,
            "licence": " AND ".join(self.licences),
            "data_sources": [msgspec.to_builtins(source) | {"patients": [*source.patients]} for source in self.sources],
        }

    @property
    def description(self) -> str:
        return ", ".join(dict.fromkeys(source.name for source in self.sources))

    @property
    def licences(self) -> list[str]:
        """The most restrictive of the sources' licences in `WEIGHT_TERMS`, and all that are not in it."""
        declared = {source.licence for source in self.sources}
        return [name for name in WEIGHT_TERMS if name in declared][:1] + sorted(declared - WEIGHT_TERMS.keys())

    def add_cases(self, cases: Iterable[Case]) -> Provenance:
        """Return this provenance after further training on `cases`."""
        patients = defaultdict[DataSource, set[str]](set)
        for source in self.sources:
            patients[replace(source, patients=())].update(source.patients)
        for case in cases:
            source = replace(find_data_source(case), patients=())
            patients[source].update([case.patient] if source.public and source != SIMULATED_SOURCE else [])
        return Provenance(tuple(replace(source, patients=tuple(sorted(names))) for source, names in patients.items()))

    def anonymise(self) -> Provenance:
        """Reduce each source that is not public to its licence."""
        sources = (
            source if source.public else replace(UNDECLARED_SOURCE, licence=source.licence) for source in self.sources
        )
        return Provenance(tuple(dict.fromkeys(sources)))

    def lists_patient(self, patient: str) -> bool:
        return any(patient in source.patients for source in self.sources)

    def has_public_patient(self, patient: str, source: DataSource) -> bool | None:
        """Whether `patient` of `source` is a public training patient.

        Return None if only the ID matches, and `source` may be the same data set: undeclared, or under another name.
        """
        names = {known.name.casefold() for known in self.sources if patient in known.patients}
        if source.name.casefold() in names:
            return True
        return None if names and (source.public or source == UNDECLARED_SOURCE) else False

    def format_licence_file(self) -> str:
        paragraphs = [
            WEIGHT_TERMS.get(name, f"The weights in this bundle were trained on data under {name}, whose terms apply.")
            for name in self.licences
        ]
        paragraphs += [f"Training data, {source.name}: {source.credit}" for source in self.sources if source.credit]
        return "\n\n".join([*paragraphs, f"The configs are under the Apache License 2.0: {APACHE_URL}"]) + "\n"
