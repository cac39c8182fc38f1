"""`vct107 audit`: whether a user's own model ages, since when, on which classes, and what to do about it."""
