"""Units, between which a step or an answer may convert without saying so."""

from fractions import Fraction
from functools import cache
from typing import NamedTuple


class Unit(NamedTuple):
    dimension: str
    size: Fraction


_SIZES = {
    "count": "one=1 pair=2 dozen=12 hundred=100 thousand,k=1e3 lakh=1e5 million=1e6 crore=1e7 "
    "billion=1e9 trillion=1e12",
    "money": "cent,penny,pennies,pence=1 nickel=5 dime=10 quarter=25 dollar,euro,$,€,£=100",
    "time": "ms=1/1000 second,sec=1 minute,min=60 hour,hr,h=3600 day=86400 week=604800",
    "calendar": "month=1 year,yr=12",
    "metric length": "mm,millimeter=1 cm,centimeter=10 m,meter,metre=1e3 km,kilometer=1e6",
    "length": "inch,inches=1 foot,feet,ft=12 yard,yd=36 mile=63360",
    "metric mass": "mg,milligram=1 g,gram=1e3 kg,kilogram,kilo=1e6 tonne=1e9",
    "mass": "ounce,oz=1 pound,lb=16 ton=32000",
    "metric volume": "ml,milliliter=1 l,liter,litre=1e3",
    "volume": "teaspoon,tsp=1 tablespoon,tbsp=3 cup=48 pint=96 quart=192 gallon=768",
    "data": "byte=1 kb,kib=1e3 mb,mib=1e6 gb,gib=1e9 tb,tib=1e12",
}
UNNAMED_CONVERSIONS = frozenset(
    map(Fraction, (24, 60, 100, 1000, 3600, 10**4, 10**6, 10**8, 10**9))
)
"""The usual ratios between units, for those whose names are in another language."""
_NEVER_IMPLIED = ("nickel", "dime", "quarter", "pair", "lakh", "crore")
UNITS = {
    spelling: Unit(dimension, Fraction(size))
    for dimension, entries in _SIZES.items()
    for names, size in (entry.split("=") for entry in entries.split())
    for name in names.split(",")
    for spelling in (name, f"{name}s")
}


@cache
def conversions(unit: Unit) -> frozenset[Fraction]:
    """What an amount in a kindred unit, left unsaid, is multiplied by to be in this one."""
    return frozenset(
        other.size / unit.size
        for name, other in UNITS.items()
        if other.dimension == unit.dimension and not name.startswith(_NEVER_IMPLIED)
    )
