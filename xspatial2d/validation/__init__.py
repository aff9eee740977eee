"""Held-out accuracy: folds, the fits within them, their scores, and the result that users see."""
