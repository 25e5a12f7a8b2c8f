"""How many patients of each class a site needs before the model is fitted to it."""

from typing import Final

MIN_PER_CLASS: Final = 10  # below it, adaptation refuses
SETTLED_PER_CLASS: Final = 100  # below it, an output is provisional and is not fine-tuned
