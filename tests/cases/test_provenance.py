"""Provenance comes from declarations, and a patient keeps their role in further training."""

import numpy as np
import pytest

from custom_nets.bundle.migrations.format_2_metadata import migrate_metadata
from custom_nets.bundle.model import Model
from custom_nets.cases.case import Case
from custom_nets.cases.provenance import Provenance
from custom_nets.cases.splits import read_split, split_patients
from custom_nets.cases.training_history import TrainingHistory
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import write_json
from tests.bundle_runner import TINY_TAMUNET, train_bundle

KITS = {"name": "KiTS", "licence": "CC-BY-NC-SA-4.0", "credit": "Heller et al.", "public": True}
WARD = {"name": "Ward 9", "credit": "Ward 9's staff"}


def create_case(directory, declaration, patient="case_00001"):
    if declaration:
        write_json(directory / "data_source.json", declaration)
    return Case(name=patient, files=(directory / patient / "imaging.nii.gz",))


def test_a_declared_public_source_gives_its_licence_credit_and_patients(tmp_path):
    provenance = Provenance().add_cases([create_case(tmp_path, KITS)]).anonymise()
    assert provenance.licences == ["CC-BY-NC-SA-4.0"]
    assert provenance.sources[0].patients == ("case_00001",)
    assert "Heller et al." in provenance.format_licence_file()


@pytest.mark.parametrize("declaration", [None, WARD], ids=["undeclared", "declared private"])
def test_a_private_source_reveals_nothing_whatever_its_names(tmp_path, declaration):
    provenance = Provenance().add_cases([create_case(tmp_path / "kits23", declaration)]).anonymise()
    assert provenance.to_metadata() == {
        "data_source": "private data",
        "licence": "Unstated",
        "data_sources": [
            {"name": "private data", "licence": "Unstated", "credit": "", "public": False, "patients": []}
        ],
    }


def test_further_training_keeps_the_most_restrictive_licence_and_any_unknown_one(tmp_path):
    cases = [create_case(tmp_path / "a", None), create_case(tmp_path / "b", WARD | {"licence": "ODbL-1.0"})]
    provenance = Provenance().add_cases([create_case(tmp_path / "kits", KITS)]).add_cases(cases)
    assert provenance.licences == ["CC-BY-NC-SA-4.0", "ODbL-1.0"]


@pytest.mark.parametrize("declaration", [{"licence": "MIT"}, KITS | {"public": "yes"}, KITS | {"license": "MIT"}])
def test_an_invalid_declaration_is_named(tmp_path, declaration):
    with pytest.raises(InputError, match="data_source.json"):
        Provenance().add_cases([create_case(tmp_path, declaration)])


@pytest.mark.parametrize(
    ("declaration", "patient", "expected"),
    [(KITS, "case_00001", True), (KITS, "case_00002", False), (None, "case_00001", None), (WARD, "case_00001", False)],
)
def test_only_a_declaration_makes_a_patient_a_public_training_patient(tmp_path, declaration, patient, expected):
    history = TrainingHistory(Provenance().add_cases([create_case(tmp_path / "training", KITS)]))
    assert history.is_seen(create_case(tmp_path / "scoring", declaration, patient)) is expected


def test_the_migration_drops_the_private_patients_that_format_2_took_for_kits(tmp_path):
    (tmp_path / "split.csv").write_text("patient,split\ncase_00900,train\n")
    metadata = {
        "data_source": "kits-slices and btcv, then ward_9",
        "public_training_cases": ["btcv0006", "case_00002", "case_00900"],
        "licence": "CC-BY-NC-SA-4.0",
        "network_data_format": {"inputs": {"image": {"modality": "CT"}}},
    }
    provenance = Provenance.from_metadata(migrate_metadata(metadata, tmp_path))
    patients = {source.name: source.patients for source in provenance.sources}
    assert patients == {"KiTS": ("case_00002",), "BTCV": ("btcv0006",), "private data": ()}


@pytest.mark.parametrize("seed", range(5))
def test_patients_keep_their_roles_as_a_cohort_grows(seed):
    rng, patients, roles = np.random.default_rng(seed), [], {}
    for _ in range(6):
        patients += [f"p{number}" for number in rng.integers(10**6, size=rng.integers(5, 12))]
        split = split_patients(patients, previous_roles=roles)
        assert split.items() >= roles.items()
        assert list(split.values()).count("test") == round(0.2 * len(patients))
        roles = split


def test_fine_tuning_keeps_the_roles_of_the_run_that_it_starts_from(tmp_path):
    first_run = train_bundle("tamunet_spect", tmp_path, **TINY_TAMUNET)
    second_run = train_bundle("tamunet_spect", tmp_path, weights=first_run, **TINY_TAMUNET | {"simulated_patients": 9})
    first_split, second_split = read_split(first_run / "split.csv"), read_split(second_run / "split.csv")
    assert not split_patients(second_split).items() >= first_split.items(), "a new split must differ for this test"
    assert second_split.items() >= first_split.items()
    assert Model(second_run).history.roles == second_split
