"""Each module here that has a `FEATURE` is a part of the app."""
