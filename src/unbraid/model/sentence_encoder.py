"""Unused by the search. It stays only while `api.py` and `commands.py` import it."""


def sentence_encoder(name: str | None) -> None:
    return None
