"""Seeded fuzzing of everything that aot reads. Any input must give a result or an `aot.Error`."""
