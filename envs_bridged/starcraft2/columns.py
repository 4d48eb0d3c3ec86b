"""The fields of all units as arrays, without a Python call for each field of each unit.

Protobuf merges messages that are parsed in a row, and appends to their repeated fields. So the
units are parsed as one message in which every field is repeated. A unit may leave out a field or
give several values, so a mark in every field stands between two units.
"""

from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np

from rtsjax.base.errors import require

MARK = -(2**62)  # Exact as a float too, and no value of the game's.


class Columns:
    """`fields` are those of `Unit` that will be read, such as `health` and `orders.progress`."""

    def __init__(self, raw: Any, fields: tuple[str, ...]) -> None:
        listing, merged, mark, self._defaults = _schema(raw.DESCRIPTOR, fields)
        units = listing.FromString(raw.SerializeToString()).units
        self._merged = merged.FromString(mark.join([b"", *units, b""]))

    def read(self, *fields: str, nth: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's `nth` value or the default, and how many it has, as [fields, units].

        They are int64 if all the fields are whole numbers, so a tag keeps its bits.
        """
        flat = np.concatenate([np.asarray(attrgetter(name)(self._merged)) for name in fields])
        marks = np.flatnonzero(flat == MARK).reshape(len(fields), -1)
        firsts = marks[:, :-1] + 1
        counts = marks[:, 1:] - firsts
        values = flat.take(firsts + nth, mode="clip")
        np.copyto(values, [[self._defaults[name]] for name in fields], where=counts <= nth)
        return values, counts


@cache
def _schema(raw: Any, fields: Sequence[str]) -> tuple[Any, Any, bytes, dict[str, int]]:
    """The message that lists the units' bytes, the merged one, its mark, and the defaults."""
    protos, pools, factory = (
        require(f"google.protobuf.{name}", "starcraft2")
        for name in ("descriptor_pb2", "descriptor_pool", "message_factory")
    )
    file = protos.FileDescriptorProto(name="columns")
    units = raw.fields_by_name["units"]
    many = {"label": "LABEL_REPEATED"}
    listing = file.message_type.add(name="Listing")
    listing.field.add(name="units", number=units.number, type="TYPE_BYTES", **many)
    kinds = {"": file.message_type.add(name="Merged")}
    defaults = {}
    for path in fields:
        outer, _, name = path.rpartition(".")
        source = units.message_type
        if outer:
            holder = source.fields_by_name[outer]
            source = holder.message_type
            if outer not in kinds:
                kinds[outer] = file.message_type.add(name=outer)
                kinds[""].field.add(name=outer, number=holder.number, type_name=f".{outer}")
        field = source.fields_by_name[name]
        kind = "TYPE_FLOAT" if field.type == field.TYPE_FLOAT else "TYPE_INT64"
        kinds[outer].field.add(name=name, number=field.number, type=kind, **many)
        defaults[path] = int(field.default_value or 0)
    classes = factory.GetMessages([file], pools.DescriptorPool())
    mark = classes["Merged"]()
    for path in fields:
        attrgetter(path)(mark).append(MARK)
    return classes["Listing"], classes["Merged"], mark.SerializeToString(), defaults
