"""Prints the seconds that one call of unique_words takes."""

import timeit

import wordstats

text = " ".join(f"word{number % 100}" for number in range(2000))
print(min(timeit.repeat(lambda: wordstats.unique_words(text), number=1, repeat=5)))
