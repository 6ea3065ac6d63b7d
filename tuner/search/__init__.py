"""The search behind `tune`. `run` is the way in; docs/tuning.md explains the method."""
