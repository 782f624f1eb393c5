"""The model card of a packed bundle, with the front matter that the Hugging Face Hub reads."""

from pathlib import Path

from custom_nets.cases.data_sources import UNSTATED_LICENCE
from custom_nets.cases.provenance import WEIGHT_TERMS, Provenance

CARD_NAME = "README.md"
"""At the bundle's root. Given `docs/README.md`, MONAI's `push_to_hf_hub` would replace the card with a copy of that
file, under the licence `unknown` or, if LICENSE so much as mentions it, `apache-2.0`."""


def format_front_matter(provenance: Provenance) -> str:
    """Terms that have no single identifier on the Hub are declared as `other`, with a link to LICENSE."""
    licences = provenance.licences
    if len(licences) == 1 and licences[0] in WEIGHT_TERMS.keys() - {UNSTATED_LICENCE}:
        licence = licences[0].lower()
    else:
        licence = "other\nlicense_name: training-data-terms\nlicense_link: LICENSE"
    return f"---\nlicense: {licence}\nlibrary_name: monai\ntags:\n- monai\n- medical\n- image-segmentation\n---\n\n"


def build_model_card(source: Path, description: str, provenance: Provenance) -> str:
    """Return the card of the bundle `source`. A training run gets a new one, because its own has private scores."""
    if not (source / "run.json").exists():
        if (path := source / "docs/README.md").exists():
            return format_front_matter(provenance) + path.read_text(encoding="utf-8")
        if (path := source / CARD_NAME).exists():  # The bundle is already packed.
            return format_front_matter(provenance) + path.read_text(encoding="utf-8").split("---\n\n", 1)[-1]
    return (
        f"{format_front_matter(provenance)}# {source.resolve().name}\n\n{description} For research, not diagnosis.\n\n"
        f"Training data: {provenance.description}.\n"
    )
