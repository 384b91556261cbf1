"""The words that tools write in place of a value, and which of them count in each kind of column."""

_ERRORS = """
    #n/a #div/0! #value! #ref! #name? #num! #null! #spill! #calc! #error! err:502 err:504
    #nv #wert! #bezug! #zahl! #valeur! #nom? #nombre! #n/d #¡div/0! #¡valor! #¡ref! #¡num! #¿nombre?
    #valor! #valore! #rif! #nome? #n/b #deel/0! #waarde! #verw! #н/д #дел/0! #знач! #ссылка!
"""
SPREADSHEET_ERRORS = frozenset(_ERRORS.split())
"""What a formula leaves when it fails, in lower case, in the commonest languages."""
BLANK_WORDS = SPREADSHEET_ERRORS | {
    *("", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "\\n", "?", ".", "-", "–", "—")
}
"""In lower case. All of them are blanks among numbers."""
GROUP_BLANKS = BLANK_WORDS - {"na", "none"} | {"undefined", "--"}
"""Among groups, `NA` may be Native American or North America, and `None` a religion or a disability."""
LABEL_BLANKS = BLANK_WORDS - {"", "none", ".", "-", "–", "—"} | {"n.a"}
"""Among labels, `none` and `-` may well be decisions."""
PANDAS_BLANKS = ["nan", "NaN", "NaT", "None", "<NA>", "NA", "N/A", "n/a", "#N/A", "null", "NULL"]
"""As pandas reads and writes them. Saved models and their training rows rely on these, so they are fixed."""
