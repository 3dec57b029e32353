"""The steps of a recipe: configuration, extraction, training, evaluation."""
