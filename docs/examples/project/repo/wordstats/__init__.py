def unique_words(text: str) -> list[str]:
    return list(dict.fromkeys(text.split()))


def count_words(text: str) -> int:
    return len(text.split())
