"""Saving a review in this process, as the page does."""

from custom_nets.review.edits import Edit
from custom_nets.review.session import ReviewSession


def save_review(output_directory, name, verdict=None, mask=None, overrides=None):
    """`mask` is on the scan's grid. The default is the stored mask."""
    session = ReviewSession(output_directory)
    with session.open_case(name) as case:
        description = case.describe_case()
        layers = description["layers"] | ({} if mask is None else case.encode_layers({"mask": mask}))
    edit = Edit(layers=layers, overrides=overrides or {}, revision=description["revision"], verdict=verdict)
    session.save_case(name, edit)
