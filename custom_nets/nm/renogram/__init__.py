"""From a planar study and its kidney mask to split function, drainage and GFR."""

from custom_nets.nm.renogram.measure import measure_renogram
from custom_nets.nm.renogram.result import Renogram

__all__ = ["Renogram", "measure_renogram"]
