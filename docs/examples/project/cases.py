import wordstats

TEXT = " ".join(f"word{number % 100}" for number in range(2000))


def bench_count_words():
    return lambda: wordstats.count_words(TEXT)


def bench_unique_words():
    return lambda: wordstats.unique_words(TEXT)
