"""People's names as different systems, and people in a hurry, spell them."""

import re
import unicodedata
from itertools import groupby

# Letters that Unicode does not take apart, as they are written where only ASCII is allowed.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d", "ı": "i"})  # noqa: RUF001
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_HIRAGANA = {katakana: katakana - 0x60 for katakana in range(0x30A1, 0x30F7)}
_VOWEL_POINTS = re.compile("[\u0591-\u05bd\u05c1\u05c2\u064b-\u065f\u0670]")  # Hebrew and Arabic
_APOSTROPHES = re.compile("['’]")
_LONGEST_WORD = 40


def plain(name: str) -> str:
    """In lower case, without accents or apostrophes."""
    letters = unicodedata.normalize("NFKD", name.casefold()).translate(_PLAIN_LETTERS)
    return re.sub("[\u0300-\u036f\u200c\u200d'’]", "", letters)


def without_umlauts(plain_name: str) -> str:
    """MUELLER as MULLER, and AAS as AS."""
    return re.sub(r"(?<=[aou])e|(?<=a)a", "", plain_name)


def typed_words(text: str) -> list[str]:
    """The words of a search."""
    return [word[:_LONGEST_WORD] for word in _words(text)]


def findable_words(name: str) -> set[str]:
    """Every word whose start finds this name, in any of DICOM's three ways of writing it."""
    spelt_out = unicodedata.normalize("NFC", name).casefold().translate(_UMLAUTS)
    found = {word for way in {name, spelt_out, _APOSTROPHES.sub(" ", name)} for word in _words(way)}
    found |= set(map(without_umlauts, found))
    # Chinese, Japanese and Korean names are written with or without a break, so any part finds one.
    for group in name.split("=") if not name.isascii() else ():
        joined = "".join(_words(group))
        wide = (n for n, letter in enumerate(joined) if unicodedata.east_asian_width(letter) == "W")
        found |= {joined[start:] for start in wide}
    return {word[:_LONGEST_WORD] for word in found}


def _words(text: str) -> list[str]:
    letters = _VOWEL_POINTS.sub("", plain(unicodedata.normalize("NFKC", text)))
    letters = unicodedata.normalize("NFC", letters).translate(_HIRAGANA)
    # `\w` would break a word at each vowel sign of an Indic script.
    runs = groupby(letters, lambda letter: unicodedata.category(letter)[0] in "LMN")
    return ["".join(run) for is_word, run in runs if is_word]
