"""The ways in which a file may spell a name that is not ASCII."""

import unicodedata


def composed(text: str) -> str:
    """Names are compared in this form, as an accent may be typed with its letter or after it."""
    return unicodedata.normalize("NFC", text)


def normal_forms(word: str) -> list[str]:
    return list(dict.fromkeys([word, composed(word), unicodedata.normalize("NFD", word)]))


def in_symbols(word: str, *, is_whole: bool) -> set[str]:
    """A symbol with `word` in its source name has one of these. `is_whole` says that it is an identifier."""
    if word.isascii():
        return {word}
    legacy_rust = "".join(letter if letter.isascii() else f"$u{ord(letter):x}$" for letter in word)
    # Rust's v0 mangling uses Punycode, in which a part of an identifier cannot be recognised.
    v0_rust = [word.encode("punycode").decode().replace("-", "_")] if is_whole else ["_RN", "_RI"]
    return {*normal_forms(word), legacy_rust, *v0_rust}
