"""What an xlsx sheet says besides its values, which calamine does not pass on."""

import io
import posixpath
import re
import zipfile
from dataclasses import dataclass, field

_HIDDEN_ROW = re.compile(rb'<(?:\w+:)?row\b[^>]*?\bhidden="(?:1|true)"[^>]*?(?<!/)>')
_FORMULA = re.compile(
    rb"<(?:\w+:)?c\b([^>]*)><(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*</(?:\w+:)?f>)(?:<(?:\w+:)?v>([^<]*))?"
)
_PLACE = re.compile(rb'\br="([A-Z]+)(\d+)"')


@dataclass
class Marks:
    hidden_rows: int = 0
    unsaved: list[tuple[str, int]] = field(default_factory=list)
    """The column's letters and the row's number of each formula whose value was never worked out."""


def read_marks(content: bytes, sheet: str) -> Marks:
    """Nothing for a workbook in another format."""
    from xml.etree import ElementTree

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            entry = next(one for one in book.iterfind(".//{*}sheet") if one.get("name") == sheet)
            link = next(value for key, value in entry.items() if key.endswith("}id"))
            target = next(one.attrib["Target"] for one in links if one.get("Id") == link)
            xml = archive.read(posixpath.normpath(posixpath.join("/xl", target)).lstrip("/"))
    except (zipfile.BadZipFile, ElementTree.ParseError, KeyError, StopIteration):
        return Marks()
    formulas = _FORMULA.findall(xml) if re.search(rb"[<:]f[ >]", xml) else []
    # XlsxWriter saves 0 for every formula, and asks the spreadsheet to work them out when it opens.
    asked = any(one.get("fullCalcOnLoad") in ("1", "true") for one in book.iterfind("{*}calcPr"))
    placeholders = asked and all(value in (b"", b"0") for _, value in formulas)
    return Marks(
        len(_HIDDEN_ROW.findall(xml)) if b'hidden="' in xml else 0,
        [
            (place[1].decode(), int(place[2]))
            for cell, value in formulas
            if b't="str"' not in cell and (placeholders or not value) and (place := _PLACE.search(cell))
        ],
    )


def column_number(letters: str) -> int:
    """Counted from 0."""
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1
