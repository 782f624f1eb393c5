"""Analytic planar phantoms on a 96×96 grid of 4 mm pixels."""

from dataclasses import replace

import numpy as np

from tests.builders import make_draining_curve, make_phantom_renogram

ROWS, COLUMNS = np.indices((96, 96))


def select_ellipse(row, column, half_height=13, half_width=7):
    return ((ROWS - row) / half_height) ** 2 + ((COLUMNS - column) / half_width) ** 2 < 1


def make_renogram(**settings):
    """Return a study and its mask, with 60% of the function on the left."""
    left, right = make_draining_curve(60), make_draining_curve(40, peak_s=360, half_time_s=600)
    return make_phantom_renogram(left, right, **settings)


def add_source(study, mask, cps):
    """Spread `cps`, which has one value for each frame, evenly over `mask`."""
    return replace(study, frames=study.frames + (cps * study.durations_s)[:, None, None] * mask / mask.sum())


def get_flag_codes(measurements):
    return {flag.code for flag in measurements.flags}


def get_flag(measurements, code):
    return next(flag for flag in measurements.flags if flag.code == code)
